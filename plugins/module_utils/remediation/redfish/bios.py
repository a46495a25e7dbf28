"""Reads a server's BIOS settings and firmware versions by following the BMC's links."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...base.machine import Facts
from .client import ACCEPTED, Client, link
from .errors import Busy, RedfishError
from .vendors import SETTINGS, attribute_map, find_attribute, meaning, vendor_of

FIRMWARE = r"(?i)bundle_active|firmware_active|ifwi_active|\bbkc\b|pcie[ _]?switch"
_NOT_IN_USE = re.compile(r"(?i)previous|backup|golden|staging|pending|available")
_SECRET = re.compile(r"(?i)passw|pwd|secret|salt")
_JOB_OVER = ("Completed", "CompletedWithErrors", "Failed", "Cancelled", "Exception")
# AMI's firmware may omit the link to the pending settings, and have no such resource until something is staged.
USUAL_SETTINGS_NAMES = ("SD", "Settings")
NO_SUCH_RESOURCE = (404, 405)


def last_part(path: str) -> str:
    return posixpath.basename(path.rstrip("/"))


def _attributes(resource: Facts | None) -> Facts:
    return resource["Attributes"] if resource and isinstance(resource.get("Attributes"), dict) else {}


@dataclass
class Bios:
    root: Facts
    system: Facts
    resource: Facts
    settings_uris: list[str]
    """Where values may be staged. Several, where the BMC does not say."""
    settings: Facts | None = None
    """None where the BMC takes pending values but does not show them."""
    etag: str = ""
    jobs: dict[str, str] = field(default_factory=dict)
    """Dell's unfinished BIOS jobs, with their states."""

    @property
    def vendor(self) -> str:
        return vendor_of(str(self.system.get("Manufacturer") or self.root.get("Vendor") or ""))

    @property
    def intel(self) -> bool:
        return "intel" in str(self.system.get("ProcessorSummary")).lower()

    @property
    def serials(self) -> list[str]:
        """Dell gives the OS its SKU (the service tag) as the serial number."""
        return [str(self.system[key]).strip() for key in ("SerialNumber", "SKU") if self.system.get(key)]

    @property
    def current(self) -> Facts:
        return _attributes(self.resource)

    @property
    def next_boot(self) -> Facts:
        return {**self.current, **_attributes(self.settings)}

    @property
    def pending(self) -> Facts:
        """HPE and Lenovo list every attribute as pending, so only differences count."""
        current = self.current
        return {name: value for name, value in _attributes(self.settings).items() if current.get(name, value) != value}


def messages_of(resource: Any) -> list[str]:
    """What a task, or the last boot's attempt to apply the settings, complains of."""
    listed = resource.get("Messages") if isinstance(resource, dict) else None
    complaints = [it for it in listed or [] if isinstance(it, dict) and "Success" not in str(it.get("MessageId"))]
    return [
        " ".join(map(str, [it.get("Message") or it.get("MessageId"), *(it.get("RelatedProperties") or [])]))[:200]
        for it in complaints[:8]
        if not is_secret(str(it))
    ]


def _system(client: Client, root: Facts, system_id: str | None) -> Facts:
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


def _bios_jobs(client: Client, settings: Facts) -> dict[str, str]:
    if not (queue := link(settings, "Oem", "Dell", "Jobs")):
        return {}
    members = client.members(f"{queue}?$expand=*($levels=1)")
    jobs = [member if "JobState" in member else client.get(link(member)) for member in members]
    states = {link(job): str(job.get("JobState")) for job in jobs if job.get("JobType") == "BIOSConfiguration"}
    return {job: state for job, state in states.items() if state not in _JOB_OVER}


def read_bios(client: Client, system_id: str | None = None) -> Bios:
    root = client.get("/redfish/v1/")
    system = _system(client, root, system_id)
    resource = client.get(link(system, "Bios"))
    if not _attributes(resource):
        raise RedfishError(f"BMC {client.url} lists no BIOS attributes; some do so only after a complete boot")
    linked = link(resource, "@Redfish.Settings", "SettingsObject")
    uris = [linked] if linked else [f"{link(system, 'Bios').rstrip('/')}/{name}" for name in USUAL_SETTINGS_NAMES]
    for uri in uris:
        try:
            reply = client.request("GET", uri)
        except RedfishError as error:
            # BMCs refuse an address that they never offered in many ways.
            if isinstance(error, Busy) or (linked and error.status not in NO_SUCH_RESOURCE):
                raise
        else:
            if reply.status == ACCEPTED:
                raise RedfishError(f"BMC {client.url}: GET {uri} gave HTTP 202 in place of the pending settings")
            return Bios(root, system, resource, [uri], reply.body, reply.etag, _bios_jobs(client, reply.body))
    return Bios(root, system, resource, uris)


def describe(bios: Bios, site_map: Mapping[str, Any]) -> dict[str, Facts]:
    """Each setting in our words: `{attribute, current, next_boot}`, or `{unreadable}` with the reason."""
    entries = attribute_map(bios.vendor, site_map)
    described: dict[str, Facts] = {}
    for setting in {**SETTINGS, **entries}:
        if setting not in entries:
            described[setting] = {"unreadable": f"no attribute is known for it on {bios.vendor}"}
            continue
        try:
            name = find_attribute(entries[setting]["attribute"], bios.current)
        except LookupError as error:
            described[setting] = {"unreadable": str(error)}
            continue
        if bios.current[name] is None or is_secret(name):
            described[setting] = {"unreadable": f"{name} has no readable value"}
            continue
        current, next_boot = (meaning(entries[setting], values[name]) for values in (bios.current, bios.next_boot))
        described[setting] = {"attribute": name, "current": current, "next_boot": next_boot}
    return described


def is_secret(attribute: str) -> bool:
    return bool(_SECRET.search(attribute))


def read_firmware(client: Client, bios: Bios, pattern: str = FIRMWARE) -> Facts:
    """Versions by component. None stands for one that is listed without a version."""
    managers = [link(manager) for manager in bios.system.get("Links", {}).get("ManagedBy", [])]
    managers = managers or [
        link(member) for member in client.members(link(bios.root, "Managers") or "/redfish/v1/Managers")
    ]
    versions = {"bmc": client.get(managers[0]).get("FirmwareVersion") if managers else None}
    service = link(bios.root, "UpdateService")
    inventory = link(client.get(service), "FirmwareInventory") if service else ""
    for member in client.members(inventory) if inventory else []:
        name = last_part(link(member))
        # A BMC takes about a second for each, so only HPE's, which are just numbered, are all fetched.
        if name.isdigit() or (re.search(pattern, name) and not _NOT_IN_USE.search(name)):
            item = client.get(link(member))
            name = str(item.get("Name")) if name.isdigit() else re.sub(r"^(Installed|Current)-.*?__", "", name)
            if re.search(pattern, name):
                amd = item.get("Oem", {}).get("AMD", {}).get("VersionID", {}).get("ComponentDetails")
                while name in versions and versions[name] != (amd or item.get("Version")):
                    name += "+"
                versions[name] = amd or item.get("Version")
    return {name: str(version).strip() if version else None for name, version in versions.items()}


def audit(
    client: Client,
    system_id: str | None = None,
    site_map: Mapping[str, Any] | None = None,
    attributes: Sequence[str] = (),
    firmware: str = FIRMWARE,
) -> Facts:
    """Only mapped and named attributes are reported: the others include serial numbers and password hashes."""
    bios = read_bios(client, system_id)
    named = {}
    for name in attributes:
        try:
            found = find_attribute(name, bios.current)
        except LookupError as error:
            raise RedfishError(f"BMC {client.url}: {error}") from None
        if is_secret(found):
            raise RedfishError(f"{found} is a secret, and is not reported")
        named[found] = {"current": bios.current[found], "next_boot": bios.next_boot[found]}
    facts = {
        "vendor": bios.vendor,
        "model": bios.system.get("Model"),
        "system_id": last_part(link(bios.system)),
        "serials": bios.serials,
        "intel": bios.intel,
        "settings": describe(bios, site_map or {}),
        "attributes": named,
        "pending": sorted(bios.pending),
        "jobs": [last_part(job) for job in bios.jobs],
        "refused_at_boot": messages_of(bios.resource.get("@Redfish.Settings")),
        "firmware": {},
        "unreadable": {},
    }
    try:
        facts["firmware"] = read_firmware(client, bios, firmware)
    except (RedfishError, AttributeError, TypeError) as error:
        facts["unreadable"] = {"firmware": str(error)}
    return facts
