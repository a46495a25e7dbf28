"""The event log over Redfish, for a node that could not read its own."""

from __future__ import annotations

from collections.abc import Callable

from ...module_utils.base.facts import Inventory
from ...module_utils.remediation.redfish.errors import RedfishError
from ..config.bmc import login
from ..model.values import BadInput

SOURCE = "hardware.event_log"


def add_event_log(facts: Inventory, bmc_variable: Callable[[], object]) -> None:
    hardware = facts.get("hardware")
    try:
        if hardware is None or "event_log" in hardware or not (bmc := login(bmc_variable())):
            return
        # Imported late: it is slow to load, and most runs have no BMC.
        from ...module_utils.remediation.redfish.event_log import read_event_log
        from ...module_utils.remediation.redfish.options import client_for

        log = read_event_log(client_for(bmc), bmc.get("system_id"), facts["host"]["dmi"]["product_serial"])
    except (BadInput, RedfishError) as problem:
        facts["unreadable"].setdefault(SOURCE, str(problem))
    except (LookupError, TypeError, AttributeError) as error:
        facts["unreadable"].setdefault(SOURCE, f"the BMC's event log is not understood ({type(error).__name__})")
    else:
        if log:
            hardware["event_log"] = log
            hardware["absent"].pop("event_log", None)
            facts["unreadable"].pop(SOURCE, None)
