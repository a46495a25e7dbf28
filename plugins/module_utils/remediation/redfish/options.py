"""The options of the `bmc` documentation fragment."""

from __future__ import annotations

from ...base.machine import Facts
from .client import Client

BMC_OPTIONS: Facts = {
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


def client_for(bmc: Facts) -> Client:
    return Client(**{name: value for name, value in bmc.items() if name != "system_id" and value is not None})
