"""Takes a capture: all that a reading touches and the finished jobs, masked, as a tar file that replays."""

from __future__ import annotations

import contextlib
import fnmatch
import io
import json
import posixpath
import re
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..base.facts import Host
from ..base.job_store import STATE_FOLDER, JobStore
from ..base.machine import CAPTURE_INDEX, Machine, Unreadable
from ..collect.gather import gather, load_driver, needs_driver
from ..collect.host import GPU_VARIABLE
from ..collect.network_settings.vpd import SERIAL, masked_vpd, parse_vpd
from ..collect.nics import gather_nics
from .masking import IPV4, Masking, serials_in
from .recorder import Recorder

FORMAT = 1
MAX_ARCHIVE_BYTES = 64 << 20
# These may hold any secret under any name, so only the lines that a check reads are taken.
LINES_TAKEN = {
    "/etc/environment": r"\s*(?:export\s+)?" + GPU_VARIABLE.pattern.replace(r"\Z", "="),
    **dict.fromkeys(("*.service", "*/rc.local", "*/cron*"), r".*\bmodprobe\b"),
    "/boot/*": r"(?!\s*password)",
}
SERIAL_FILES = ("*_serial", "*/serial", "*/serial_number", "*/unique_id", "*/node_guid")
VERSION_FILES = ("*version", "*/fw_ver", "*/osrelease")
PCIE_SERIAL_CAPABILITY, FIRST_EXTENDED_CAPABILITY = 3, 0x100


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatch(path, pattern) for pattern in patterns)


def _finished_jobs(machine: Machine) -> dict[str, Any]:
    """Their state and output by path, as if no controller had collected them, so that a replay does."""
    store, found = JobStore(machine), dict[str, Any]()
    for folder in (store.folder(job_id) for job_id in store.ids() if not store.is_running(job_id)):
        for path in machine.glob(f"{folder}/*.json") + machine.glob(f"{folder}/[0-9]*/*.json"):
            with contextlib.suppress(Unreadable):
                found[path] = store.read(path)
        for path in machine.glob(f"{folder}/[0-9]*/output-*.log"):
            if f"{posixpath.dirname(path)}/result.json" not in found:  # A result holds its step's output.
                found[path] = machine.read_value(path) or ""
        if identity := found[f"{folder}/plan.json"]["context"].get("identity"):
            identity["software"]["origin"] = "simulated"  # A replay is never evidence of hardware.
        else:
            found[f"{folder}/collected"] = ""
    return found


def _host_names(host: Host, jobs: Mapping[str, Any], names: Sequence[str]) -> set[str]:
    found = {*names, host["hostname"] or ""}
    for step in (step for path, job in jobs.items() if path.endswith("/plan.json") for step in job["steps"]):
        for name, node in json.loads(step.get("files", {}).get("nodes.json", "{}")).items():
            found |= {name, node["address"], node["hostname"]}
    return found - {host.get("os", {}).get("id")}  # A fresh install is often named after its system.


def _masking(salt: str, recorder: Recorder, jobs: Mapping[str, object], hosts: set[str]) -> Masking:
    texts = {path: data.decode(errors="replace") for path, data in recorder.files.items()}
    outputs = [(posixpath.basename(command.argv[0]), command.stdout) for command in recorder.commands]
    serials = {text.strip() for path, text in texts.items() if _matches(path, SERIAL_FILES)}
    serials |= {parse_vpd(data).get(SERIAL, "") for path, data in recorder.files.items() if path.endswith("/vpd")}
    serials |= serials_in("\n".join([*texts.values(), *(text for _name, text in outputs), json.dumps(jobs)]))
    versions = [text for path, text in texts.items() if _matches(path, VERSION_FILES)]
    versions += [text for name, text in outputs if name in ("amd-smi", "agfhc")]
    return Masking(salt, serials, hosts, IPV4.findall("\n".join(versions)))


def _masked_value(value: object, mask: Masking) -> Any:
    if isinstance(value, dict):
        # With its name before it, a value that is a secret can be recognised.
        named = {key: f"{key}={item}" for key, item in value.items() if isinstance(item, str) and key.isupper()}
        return {
            mask(key): mask(named[key]).partition("=")[2] if key in named else _masked_value(item, mask)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_masked_value(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value


def _without_pcie_serial(config: bytes) -> bytes:
    blanked, at, seen = bytearray(config), FIRST_EXTENDED_CAPABILITY, set()
    while FIRST_EXTENDED_CAPABILITY <= at <= len(config) - 12 and at not in seen:
        seen.add(at)
        header = int.from_bytes(config[at : at + 4], "little")
        if header & 0xFFFF == PCIE_SERIAL_CAPABILITY:
            blanked[at + 4 : at + 12] = bytes(8)
        at = header >> 20 & 0xFFC
    return bytes(blanked)


def _masked_file(path: str, data: bytes, mask: Masking) -> bytes:
    if path.startswith("/sys/") and path.endswith("/config"):
        return _without_pcie_serial(data)
    if path.startswith("/sys/") and path.endswith("/vpd"):
        return masked_vpd(data, mask)
    if b"\0" in data:  # Such as gpu_metrics.
        return data
    lines = data.decode(errors="replace").splitlines(keepends=True)
    for pattern in (pattern for name, pattern in LINES_TAKEN.items() if fnmatch.fnmatch(path, name)):
        lines = [line for line in lines if re.match(pattern, line)]
    return mask("".join(lines)).encode()


def _contents(recorder: Recorder, jobs: Mapping[str, object], mask: Masking) -> dict[str, bytes]:
    files = {path: _masked_file(path, data, mask) for path, data in recorder.files.items()}
    files = {path: data for path, data in files.items() if not path.startswith(STATE_FOLDER)}
    for path, value in jobs.items():
        files[path] = (mask(value) if isinstance(value, str) else json.dumps(_masked_value(value, mask))).encode()
    commands = []
    for number, command in enumerate(sorted(recorder.commands, key=lambda it: it.argv[0]), 1):
        output = f"/capture/{number:03d}-{posixpath.basename(command.argv[0])}.txt"
        files[output] = mask(command.stdout).encode()
        commands.append({**_masked_value({**asdict(command), "stdout": ""}, mask), "stdout_file": output})
    login = {name: value for name, value in recorder.process_environment().items() if GPU_VARIABLE.match(name)}
    index = {"format": FORMAT, "commands": commands, "login": _masked_value(login, mask)}
    index["tool_folders"] = _masked_value(list(dict.fromkeys(recorder.program_folders)), mask)
    return {**files, CAPTURE_INDEX: json.dumps(index, indent=1).encode()}


def _packed(top: str, recorder: Recorder, files: dict[str, bytes], mask: Masking) -> bytes:
    """Programs are empty files: a replay looks for them, and starts none."""
    packed = io.BytesIO()
    files = {**dict.fromkeys(recorder.programs, b""), **files}
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:

        def add(path: str, kind: bytes, mode: int, data: bytes = b"", target: str = "") -> None:
            member = tarfile.TarInfo(top + (path if path.startswith(STATE_FOLDER) else mask(path)))
            member.type, member.mode, member.size, member.linkname = kind, mode, len(data), target
            archive.addfile(member, io.BytesIO(data))

        for path in sorted(path for path in recorder.folders - set(files) if not path.startswith(STATE_FOLDER)):
            add(path, tarfile.DIRTYPE, 0o755)
        for path, data in sorted(files.items()):
            add(path, tarfile.REGTYPE, 0o755 if path in recorder.programs else 0o644, data)
        for path, target in sorted(recorder.links.items()):
            add(path, tarfile.SYMTYPE, 0o777, target=mask(posixpath.relpath(target, posixpath.dirname(path))))
    return packed.getvalue()


def take_capture(
    machine: Machine,
    salt: str,
    names: Sequence[str],
    timeout_s: float,
    may_load_driver: bool,
    programs: Mapping[str, Sequence[str]] | None = None,
) -> bytes:
    """`names` are those that the inventory knows the node by. Raises Unreadable."""
    if not machine.privileged:
        raise Unreadable("a capture needs root: use become")
    if machine.replay:
        raise Unreadable("this sysroot is a capture already")
    recorder = Recorder(machine)
    if may_load_driver and needs_driver(machine):
        load_driver(recorder)
    host = gather(recorder, timeout_s=timeout_s, programs=programs)["host"]
    ports = gather_nics(recorder, timeout_s).get("settings", {}).values()
    switches = [switch["name"] for port in ports for switch in port.get("neighbors", []) if switch["name"]]
    if recorder.too_large:
        raise Unreadable(f"{recorder.too_large}, which is more than a capture holds")
    jobs = _finished_jobs(machine)
    mask = _masking(salt, recorder, jobs, _host_names(host, jobs, [*names, *switches]))
    top = f"capture-{mask.token(host['hostname'] or '')}"
    packed = _packed(top, recorder, _contents(recorder, jobs, mask), mask)
    if len(packed) > MAX_ARCHIVE_BYTES:
        raise Unreadable(f"the capture is larger than {MAX_ARCHIVE_BYTES >> 20} MiB; move old jobs' folders aside")
    return packed
