"""The Redfish resources of a simulated BMC, with each vendor's quirks. `bmc.py` serves them."""

from __future__ import annotations

import json
import time
import zlib
from typing import Any, NamedTuple

from .node import Node
from .subjects import hardware
from .subjects.firmware_setup import CHOICES, PRESETS, STATE

ROOT = "/redfish/v1"
JOBS = f"{ROOT}/Managers/iDRAC.Embedded.1/Oem/Dell/Jobs"
TASK = f"{ROOT}/TaskService/TaskMonitors/1"
# Manufacturer, system, and the ends of the addresses of the BIOS and of its pending settings.
LAYOUTS = {
    "dell": ("Dell Inc.", "System.Embedded.1", "Bios", "Bios/Settings"),
    "supermicro": ("Supermicro", "1", "Bios", "Bios/SD"),
    "hpe": ("HPE", "1", "bios/", "bios/settings/"),
    "lenovo": ("Lenovo", "1", "Bios", "Bios/Pending"),
}
LOGS = {"dell": "Sel", "supermicro": "Log1", "hpe": "IML", "lenovo": "PlatformLog"}
Resource = dict[str, Any]


class Answer(NamedTuple):
    status: int
    body: Resource | None = None
    headers: tuple[tuple[str, str], ...] = ()


def refusal(status: int, message: str) -> Answer:
    details = {"message": "A general error has occurred.", "@Message.ExtendedInfo": [{"Message": message}]}
    return Answer(status, {"error": details})


def _link(path: str) -> Resource:
    return {"@odata.id": path}


def _collection(path: str, members: dict[str, Resource]) -> dict[str, Resource]:
    inside = {f"{path}/{name}": member for name, member in members.items()}
    return {path: {"Members": [_link(address) for address in inside]}, **inside}


class Redfish:
    """Knobs in sim/bios.json: `conflicts` (412s to give), `bare_etags`, `star_etag`, `second_system`, `no_registry`,
    `resources`, `no_settings_link`, `hides_pending` (404 for its GET), `boot_messages`, and `task_looks`: a PATCH
    answers 202, and takes effect after so many looks at its task, or never if `task_fails`.
    """

    def __init__(self, node: Node) -> None:
        self.node, self.state = node, node.read_json(STATE)
        self.vendor = self.state["vendor"]
        self.maker, self.system, *ends = LAYOUTS[self.vendor]
        self.bios, self.settings = (f"{ROOT}/Systems/{self.system}/{end}" for end in ends)

    def _etag(self, path: str) -> str:
        seen = [path, self.state["current"], self.state["pending"], self.state.get("conflicts")]
        return f'{"W/" if self.vendor == "hpe" else ""}"{zlib.crc32(json.dumps(seen).encode()):08X}"'

    def _systems(self) -> dict[str, Resource]:
        serial = self.node.read("sys/class/dmi/id/product_serial", "")
        identity = {"SerialNumber": "CNBOARD01", "SKU": serial} if self.vendor == "dell" else {"SerialNumber": serial}
        host = {
            "Manufacturer": self.maker,
            "Model": "Simulated server",
            "ProcessorSummary": {"Model": "Intel(R) Xeon(R)" if self.node.spec["cpu"] == "intel" else "AMD EPYC"},
            "Bios": _link(self.bios),
            "LogServices": _link(f"{ROOT}/Systems/{self.system}/LogServices"),
            "Links": {"ManagedBy": [_link(f"{ROOT}/Managers/1")]},
            **identity,
        }
        second = {"2": host} if self.state.get("second_system") else {}
        return {"UBB": {"Manufacturer": "AMD"}, self.system: host, **second}

    def _registry(self) -> dict[str, Resource]:
        preset, free, governed = PRESETS.get(self.vendor, ("", "", ""))
        attributes = [
            {
                "AttributeName": name,
                "ReadOnly": self.vendor == "dell" and name == governed and self.state["current"][preset] != free,
                "Value": [
                    {"ValueName": str(at) if self.vendor == "supermicro" else value, "ValueDisplayName": value}
                    for at, value in enumerate(values)
                ],
            }
            for name, values in CHOICES[self.vendor].items()
        ]
        files = {"BiosAttributeRegistry.v1_0_0": {"Location": [{"Language": "en", "Uri": "/registries/bios.json"}]}}
        listed = _collection(f"{ROOT}/Registries", {} if self.state.get("no_registry") else files)
        return {**listed, "/registries/bios.json": {"RegistryEntries": {"Attributes": attributes}}}

    def _event_log(self) -> dict[str, Resource]:
        parts, services = self.node.read_json(hardware.STATE), f"{ROOT}/Systems/{self.system}/LogServices"
        entries = f"{services}/{LOGS[self.vendor]}/Entries"
        members = [
            {
                **_link(f"{entries}/{number}"),
                "Id": str(number),
                "Created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event["at"])),
                "SensorType": event["sensor"].partition(" #")[0],
                "Message": event["text"],
                "EntryCode": event["direction"].removesuffix("ed"),
                "Severity": "Critical" if "Uncorrectable" in event["text"] else "OK",
            }
            for number, event in enumerate(parts.get("log", []), 1)
        ]
        service = {"Entries": _link(entries), "MaxNumberOfRecords": hardware.LOG_ENTRIES}
        return {**_collection(services, {LOGS[self.vendor]: service}), entries: {"Members": members}}

    def resources(self) -> dict[str, Resource]:
        state = self.state
        listed = {**state["current"], **state["pending"]} if self.vendor in ("hpe", "lenovo") else state["pending"]
        jobs = {
            name: {"JobType": "BIOSConfiguration", "JobState": progress} for name, progress in state["jobs"].items()
        }
        firmware = {name: {"Version": version} for name, version in state["firmware"].items() if name != "bmc"}
        return {
            ROOT: {name: _link(f"{ROOT}/{name}") for name in ("Systems", "Registries", "UpdateService")},
            **_collection(f"{ROOT}/Systems", self._systems()),
            self.bios: {
                "AttributeRegistry": "BiosAttributeRegistry.v1_0_3",
                "Attributes": state["current"],
                "@Redfish.Settings": {
                    "Messages": state.get("boot_messages", []),
                    **({} if state.get("no_settings_link") else {"SettingsObject": _link(self.settings)}),
                },
            },
            self.settings: {
                "Attributes": listed,
                "Oem": {"Dell": {"Jobs": _link(JOBS)}} if self.vendor == "dell" else {},
            },
            **_collection(JOBS, jobs),
            **self._registry(),
            **self._event_log(),
            f"{ROOT}/Managers/1": {"FirmwareVersion": state["firmware"].get("bmc")},
            f"{ROOT}/UpdateService": {"FirmwareInventory": _link(f"{ROOT}/UpdateService/FirmwareInventory")},
            **_collection(f"{ROOT}/UpdateService/FirmwareInventory", {**firmware, "Backup_BMC": {"Version": "0.9"}}),
            **state.get("resources", {}),
        }

    def answer(self, method: str, path: str, body: Resource, if_match: str) -> Answer:
        if path == TASK:
            return self._look_at_task()
        found = {address.lower().rstrip("/"): (address, item) for address, item in self.resources().items()}
        address, resource = found.get(path.partition("?")[0].lower().rstrip("/"), ("", {}))
        if not address or (method == "GET" and address == self.settings and self.state.get("hides_pending")):
            return refusal(404, f"The resource at {path} was not found.")
        if "empty_reply" in resource:
            return Answer(resource["empty_reply"])
        if "redirect" in resource:
            return Answer(308, None, (("Location", resource["redirect"]),))
        if method == "GET":
            etag = () if self.vendor == "dell" else (("ETag", self._etag(address)),)
            return Answer(200, {**_link(address), **resource}, etag)
        if method == "DELETE" and address.startswith(f"{JOBS}/"):
            del self.state["jobs"][address.rpartition("/")[2]]
            self.node.write_json(STATE, {**self.state, "pending": {}})
            return Answer(200, {})
        if method != "PATCH" or address != self.settings:
            return refusal(405, "The method is not allowed here.")
        return self._precondition(if_match) or self._objection(body["Attributes"]) or self._stage(body)

    def _precondition(self, if_match: str) -> Answer | None:
        if self.state.get("conflicts"):
            self.node.write_json(STATE, {**self.state, "conflicts": self.state["conflicts"] - 1})
            return refusal(412, "The ETag supplied did not match the ETag required to change this resource.")
        etag = "*" if self.state.get("star_etag") else self._etag(self.settings)
        accepted = (etag.strip('"') if self.state.get("bare_etags") else etag, "*")
        if self.vendor != "dell" and if_match not in accepted:
            return refusal(412 if if_match else 428, "A matching If-Match header is required.")
        return None

    def _objection(self, attributes: Resource) -> Answer | None:
        if "Scheduled" in self.state["jobs"].values():
            return refusal(400, "Pending configuration values are already committed.")
        for name, value in attributes.items():
            allowed = CHOICES[self.vendor].get(name, [value])
            if type(self.state["current"].get(name)) is not type(value) or value not in allowed:
                return refusal(400, f"The value {value} for the property {name} is not acceptable.")
        preset, free, governed = PRESETS["dell"]
        if governed in attributes and {**self.state["current"], **attributes}[preset] != free:
            return refusal(400, f"The attribute {governed} is read-only and depends on other attributes.")
        return None

    def _look_at_task(self) -> Answer:
        if self.state.get("task_fails"):
            return Answer(200, {"TaskState": "Exception", "Messages": [{"Message": "The host is in POST."}]})
        self.state["task_looks"] = max(self.state["task_looks"] - 1, 0)
        self.node.write_json(STATE, self.state)
        if self.state["task_looks"]:
            return Answer(202, {"TaskState": "Running"})
        self._stage(self.state["task"])
        return Answer(200, {"TaskState": "Completed"})

    def _stage(self, body: Resource) -> Answer:
        if self.state.get("task_looks"):
            self.node.write_json(STATE, {**self.state, "task": body})
            return Answer(202, {}, (("Location", TASK),))
        self.state["pending"] |= body["Attributes"]
        answer = Answer(204)
        if self.vendor == "dell" and body.get("@Redfish.SettingsApplyTime") == {"ApplyTime": "OnReset"}:
            job = f"JID_{len(self.state['jobs']) + 1:012d}"
            self.state["jobs"][job] = "Scheduled"
            answer = Answer(202, {}, (("Location", f"{ROOT}/TaskService/Tasks/{job}"),))
        self.node.write_json(STATE, self.state)
        return answer
