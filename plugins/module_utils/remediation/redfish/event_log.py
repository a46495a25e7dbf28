"""Reads a server's hardware event log from its BMC. It is never cleared."""

from __future__ import annotations

from ...base.hardware_facts import Event, EventLog
from .bios import find_system, last_part, serials_of
from .client import Client
from .errors import RedfishError
from .resource import Resource, at, link
from .vendors import another_server

MAX_ENTRIES = 10000
# The standard's and Dell's name, then HPE's, Supermicro's, Lenovo's and OpenBMC's.
LOG_NAMES = ("sel", "iml", "log1", "platformlog", "eventlog")


def _service(client: Client, *owners: Resource) -> Resource | None:
    collections = filter(None, (link(owner, "LogServices") for owner in owners))
    paths = [link(member) for collection in collections for member in client.members(collection)]
    named = (client.get(path) for name in LOG_NAMES for path in paths if last_part(path).lower() == name)
    return next((service for service in named if link(service, "Entries")), None)


def _event(entry: Resource) -> Event:
    def text(name: str) -> str:
        return str(at(entry, name) or "").strip()

    if not text("Message") and not text("Severity"):
        raise RedfishError(f"the event log's entry {link(entry)[:200]} has neither a message nor a severity")
    return {
        "id": text("Id"),
        "time": text("Created").replace("Z", "+00:00"),
        "sensor": text("SensorType"),
        "text": text("Message"),
        "asserted": text("EntryCode") != "Deassert",
        "severity": text("Severity") or None,
        "count": count if isinstance(count := at(entry, "Oem", "Hpe", "Count"), int) else 1,
    }


def read_event_log(client: Client, system_id: str | None, host_serial: str | None) -> EventLog | None:
    """None where the BMC offers no log that we know."""
    system = find_system(client, client.get("/redfish/v1/"), system_id)
    if another_server(host_serial, serials_of(system)):
        raise RedfishError(f"BMC {client.url} belongs to server {serials_of(system)[0]}, not to {host_serial}")
    managers = [client.get(link(it)) for it in system.get("Links", {}).get("ManagedBy", [])[:1]]
    if not (service := _service(client, system, *managers)):
        return None
    listing = client.collection(link(service, "Entries"), MAX_ENTRIES)
    members, count = listing["Members"], at(listing, "Members@odata.count")
    if isinstance(count, int) and len(members) < count:
        raise RedfishError(f"BMC {client.url} listed {len(members)} of its event log's {count} entries")
    room = at(service, "MaxNumberOfRecords")
    no_room = isinstance(room, int) and 0 < room <= len(members) and at(service, "OverWritePolicy") != "WrapsWhenFull"
    if at(service, "ServiceEnabled") is False:
        raise RedfishError(f"BMC {client.url}: its event log is switched off")
    return {
        "source": "Redfish",
        "entries": [_event(client.get(link(it)) if link(it) and "Id" not in it else it) for it in members],
        "full": no_room or at(service, "Overflow") is True,
        "erased_at": None,
        "clock": next(
            (str(now).replace("Z", "+00:00") for it in (service, *managers) if (now := at(it, "DateTime"))), None
        ),
    }
