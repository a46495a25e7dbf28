"""The variable `acceptance_bmc`, and the controller's reading of a node's BMC."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from ...module_utils.base.facts import Inventory
from ...module_utils.remediation.redfish.errors import RedfishError
from ...module_utils.remediation.redfish.resource import Login
from ...module_utils.remediation.redfish.vendors import SiteMap, attribute_map
from ..checks.bmc import BmcReading
from ..model import values
from ..model.values import BadInput


def _password(value: object) -> str:
    if value is None or isinstance(value, (bool, float, list, Mapping)) or not str(value):
        raise BadInput("expected text; put it in quotes")
    return "".join(str(value))


def _address(value: object) -> str:
    if "@" in values.text(value) or values.text(value).lower().startswith("http:"):
        raise BadInput("expected HOST, HOST:PORT or https://HOST, with no http:// and no password")
    return values.text(value)


_LOGIN = values.fields(
    {
        "address": _address,
        "username": values.text,
        "password": _password,
        "validate_certs": values.flag,
        "ca_path": values.optional(lambda value: str(Path(values.text(value)).expanduser())),
        "timeout_s": values.positive,
        "system_id": values.optional(values.text),
    },
    required=("address", "username", "password"),
)


def login(value: object) -> Login | None:
    if not value:
        return None
    if not isinstance(value, Mapping):  # Not quoted, since it may hold the password.
        raise BadInput("expected a mapping with address, username and password")
    return cast(Login, _LOGIN(value))


def site_attributes(value: object) -> SiteMap:
    try:
        attribute_map("", values.mapping(value))
    except RedfishError as error:
        raise BadInput(str(error)) from None
    return values.mapping(value)


def read_bmc(given: Callable[[], object], site_map: SiteMap) -> BmcReading | None:
    """The facts of `redfish_bios_info`, or the `problem`. None for a node without `acceptance_bmc`."""
    try:
        if not (bmc := login(given())):
            return None
    except BadInput as problem:
        return {"problem": f"acceptance_bmc: {problem}"}
    # Imported late: it is slow to load, and most runs have no BMC.
    from ...module_utils.remediation.redfish.bios import audit
    from ...module_utils.remediation.redfish.options import client_for

    try:
        return cast(BmcReading, audit(client_for(bmc), bmc.get("system_id"), site_map))
    except RedfishError as error:
        return {"problem": str(error)}
    except (LookupError, TypeError, AttributeError) as error:
        return {"problem": f"BMC {bmc['address']}: its answer is not understood ({type(error).__name__})"}


def settings_in_effect(reading: BmcReading | None) -> Inventory:
    """For the inventory, where a changed BIOS setting can explain why a slow result has gone."""
    settings = reading.get("settings") if reading else None
    return {"bios_setup": {name: found.get("current") for name, found in settings.items()}} if settings else {}
