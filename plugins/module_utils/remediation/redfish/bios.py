"""Reads a server's BIOS settings and firmware versions by following the BMC's links."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .client import ACCEPTED, Client
from .errors import Busy, RedfishError
from .resource import Attributes, Audit, Described, NamedAttribute, Resource, at, link
from .vendors import SETTINGS, SiteMap, attribute_map, find_attribute, vendor_of

_FIRMWARE = re.compile(r"(?i)bundle_active|firmware_active|ifwi_active|\bbkc\b|pcie[ _]?switch")
_NOT_IN_USE = re.compile(r"(?i)previous|backup|golden|staging|pending|available")
_SECRET = re.compile(r"(?i)passw|pwd|secret|salt")
_EXPANDED = "?$expand=*($levels=1)"
_JOB_OVER = ("Completed", "CompletedWithErrors", "Failed", "Cancelled", "Exception")
# AMI's firmware may omit the link to the pending settings, and have no such resource until something is staged.
USUAL_SETTINGS_NAMES = ("SD", "Settings")
NO_SUCH_RESOURCE = (404, 405)
# Dell links its job queue from the pending settings. These are its usual places, the newer first.
DELL_JOB_QUEUES = tuple(f"/redfish/v1/Managers/iDRAC.Embedded.1/{end}" for end in ("Oem/Dell/Jobs", "Jobs"))


def last_part(path: str) -> str:
    return posixpath.basename(path.rstrip("/"))


def _attributes(resource: Resource | None) -> Attributes:
    return resource["Attributes"] if resource and isinstance(resource.get("Attributes"), dict) else {}


def serials_of(system: Resource) -> list[str]:
    """Dell gives the OS its SKU (the service tag) as the serial number."""
    return [str(serial).strip() for serial in (system.get("SerialNumber"), system.get("SKU")) if serial]


@dataclass
class Bios:
    root: Resource
    system: Resource
    resource: Resource
    settings_uris: list[str]
    """Where values may be staged. Several, where the BMC does not say."""
    settings: Resource | None = None
    """None where the BMC takes pending values but does not show them."""
    etag: str = ""
    jobs: dict[str, str] = field(default_factory=dict)
    """Dell's unfinished BIOS jobs, with their states."""

    @property
    def vendor(self) -> str:
        return vendor_of(str(self.system.get("Manufacturer") or self.root.get("Vendor") or ""))

    @property
    def intel(self) -> bool:
        return "intel" in str(at(self.system, "ProcessorSummary")).lower()

    @property
    def serials(self) -> list[str]:
        return serials_of(self.system)

    @property
    def current(self) -> Attributes:
        return _attributes(self.resource)

    @property
    def next_boot(self) -> Attributes:
        return {**self.current, **_attributes(self.settings)}

    @property
    def pending(self) -> Attributes:
        """HPE and Lenovo list every attribute as pending, so only differences count."""
        current = self.current
        return {name: value for name, value in _attributes(self.settings).items() if current.get(name, value) != value}


def messages_of(resource: object) -> list[str]:
    """What a task, or the last boot's attempt to apply the settings, complains of."""
    listed = at(resource, "Messages")
    messages = listed if isinstance(listed, list) else []
    complaints = [it for it in messages if isinstance(it, dict) and "Success" not in str(it.get("MessageId"))]
    return [
        " ".join(map(str, [it.get("Message") or it.get("MessageId"), *(it.get("RelatedProperties") or [])]))[:200]
        for it in complaints[:8]
        if not is_secret(str(it))
    ]


def find_system(client: Client, root: Resource, system_id: str | None) -> Resource:
    paths = {
        last_part(link(member)): link(member)
        for member in client.members(link(root, "Systems") or "/redfish/v1/Systems")
    }
    if system_id and system_id not in paths:
        raise RedfishError(f"BMC {client.url} has no system '{system_id}', only: {', '.join(paths)}")
    systems = {name: client.get(path) for name, path in paths.items() if name == (system_id or name)}
    with_bios = [name for name, system in systems.items() if link(system, "Bios")]
    if not with_bios:
        raise RedfishError(f"BMC {client.url}: no BIOS is offered by {', '.join(systems) or 'any system'}")
    if len(with_bios) > 1:
        raise RedfishError(
            f"BMC {client.url} has several systems with a BIOS: set system_id to {' or '.join(with_bios)}"
        )
    return systems[with_bios[0]]


def _queued_jobs(client: Client, bios: Bios) -> list[Resource]:
    linked = link(bios.settings, "Oem", "Dell", "Jobs")
    if not linked and bios.vendor != "dell":
        return []
    *likely, last = [linked] if linked else DELL_JOB_QUEUES
    for queue in likely:
        try:
            return client.members(queue + _EXPANDED)
        except RedfishError as error:
            if error.status not in NO_SUCH_RESOURCE:
                raise
    return client.members(last + _EXPANDED)


def _bios_jobs(client: Client, bios: Bios) -> dict[str, str]:
    jobs = [member if "JobState" in member else client.get(link(member)) for member in _queued_jobs(client, bios)]
    states = {link(job): str(job.get("JobState")) for job in jobs if job.get("JobType") == "BIOSConfiguration"}
    return {job: state for job, state in states.items() if state not in _JOB_OVER}


def _read_pending(client: Client, bios: Bios, linked: bool) -> None:
    for uri in bios.settings_uris:
        try:
            reply = client.request("GET", uri)
        except RedfishError as error:
            # BMCs refuse an address that they never offered in many ways.
            if isinstance(error, Busy) or (linked and error.status not in NO_SUCH_RESOURCE):
                raise
            continue
        if reply.status == ACCEPTED:
            raise RedfishError(f"BMC {client.url}: GET {uri} gave HTTP 202 in place of the pending settings")
        bios.settings_uris, bios.settings, bios.etag = [uri], reply.body, reply.etag
        return


def read_bios(client: Client, system_id: str | None = None) -> Bios:
    root = client.get("/redfish/v1/")
    system = find_system(client, root, system_id)
    resource = client.get(link(system, "Bios"))
    if not _attributes(resource):
        raise RedfishError(f"BMC {client.url} lists no BIOS attributes; some do so only after a complete boot")
    linked = link(resource, "@Redfish.Settings", "SettingsObject")
    uris = [linked] if linked else [f"{link(system, 'Bios').rstrip('/')}/{name}" for name in USUAL_SETTINGS_NAMES]
    bios = Bios(root, system, resource, uris)
    _read_pending(client, bios, bool(linked))
    bios.jobs = _bios_jobs(client, bios)
    return bios


def describe(bios: Bios, site_map: SiteMap) -> dict[str, Described]:
    entries = attribute_map(bios.vendor, site_map)
    described: dict[str, Described] = {}
    for setting in {**SETTINGS, **entries}:
        if setting not in entries:
            described[setting] = {"unreadable": f"no attribute is known for it on {bios.vendor}"}
            continue
        try:
            name = find_attribute(entries[setting].attribute, bios.current)
        except LookupError as error:
            described[setting] = {"unreadable": str(error)}
            continue
        if bios.current[name] is None or is_secret(name):
            described[setting] = {"unreadable": f"{name} has no readable value"}
            continue
        current, next_boot = (entries[setting].meaning(values[name]) for values in (bios.current, bios.next_boot))
        described[setting] = {"attribute": name, "current": current, "next_boot": next_boot}
    return described


def is_secret(attribute: str) -> bool:
    return bool(_SECRET.search(attribute))


def _bmc_version(client: Client, bios: Bios) -> str | None:
    managers = bios.system.get("Links", {}).get("ManagedBy")
    managers = managers or client.members(link(bios.root, "Managers") or "/redfish/v1/Managers")
    return client.get(link(managers[0])).get("FirmwareVersion") if managers else None


def _listed_firmware(client: Client, bios: Bios) -> Iterator[tuple[str, object]]:
    service = link(bios.root, "UpdateService")
    inventory = link(client.get(service), "FirmwareInventory") if service else ""
    for member in client.members(inventory) if inventory else []:
        name = last_part(link(member))
        # A BMC takes about a second for each, so only HPE's, which are just numbered, are all fetched.
        if name.isdigit() or (_FIRMWARE.search(name) and not _NOT_IN_USE.search(name)):
            item = client.get(link(member))
            name = str(item.get("Name")) if name.isdigit() else re.sub(r"^(Installed|Current)-.*?__", "", name)
            if _FIRMWARE.search(name):
                yield name, at(item, "Oem", "AMD", "VersionID", "ComponentDetails") or item.get("Version")


def read_firmware(client: Client, bios: Bios) -> dict[str, str | None]:
    """Versions by component. None is for one that is listed without a version."""
    versions: dict[str, object] = {"bmc": _bmc_version(client, bios)}
    for name, version in _listed_firmware(client, bios):
        while versions.get(name, version) != version:
            name += "+"
        versions[name] = version
    return {name: str(version).strip() if version else None for name, version in versions.items()}


def audit(
    client: Client,
    system_id: str | None = None,
    site_map: SiteMap | None = None,
    attributes: Sequence[str] = (),
) -> Audit:
    """Only mapped and named attributes are reported: the others include serial numbers and password hashes."""
    bios = read_bios(client, system_id)
    named: dict[str, NamedAttribute] = {}
    for name in attributes:
        try:
            found = find_attribute(name, bios.current)
        except LookupError as error:
            raise RedfishError(f"BMC {client.url}: {error}") from None
        if is_secret(found):
            raise RedfishError(f"{found} is a secret, and is not reported")
        named[found] = {"current": bios.current[found], "next_boot": bios.next_boot[found]}
    facts: Audit = {
        "vendor": bios.vendor,
        "model": bios.system.get("Model"),
        "system_id": last_part(link(bios.system)),
        "serials": bios.serials,
        "intel": bios.intel,
        "settings": describe(bios, site_map or {}),
        "attributes": named,
        "pending": sorted(bios.pending),
        "jobs": [last_part(job) for job in bios.jobs],
        "refused_at_boot": messages_of(at(bios.resource, "@Redfish.Settings")),
        "firmware": {},
        "unreadable": {},
    }
    try:
        facts["firmware"] = read_firmware(client, bios)
    except (RedfishError, AttributeError, TypeError) as error:
        facts["unreadable"] = {"firmware": str(error)}
    return facts
