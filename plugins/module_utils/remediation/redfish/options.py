"""The options of the `bmc` documentation fragment."""

from __future__ import annotations

from .client import Client
from .resource import Login

BMC_OPTIONS = {
    "bmc": {
        "type": "dict",
        "required": True,
        "options": {
            "address": {"type": "str", "required": True},
            "username": {"type": "str", "required": True},
            "password": {"type": "str", "required": True, "no_log": True},
            "validate_certs": {"type": "bool", "default": True},
            "ca_path": {"type": "path"},
            "timeout_s": {"type": "float", "default": 30},
            "system_id": {"type": "str"},
        },
    },
    "attribute_map": {"type": "dict", "default": {}},
}


def client_for(bmc: Login) -> Client:
    validate_certs, timeout_s = bmc.get("validate_certs") is not False, bmc.get("timeout_s") or 30
    return Client(bmc["address"], bmc["username"], bmc["password"], validate_certs, bmc.get("ca_path"), timeout_s)
