"""Writes simulated nodes and their inventory."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .catalogue import SimulatorError, all_faults, plant, require_known, run_hooks, subjects
from .node import CALL_LOG, Node
from .standin import LOAD_LOCK, install
from .subjects.host import CPUS, SYSTEMS
from .subjects.image import SOURCES, source_files, write_source

PACKAGE = Path(__file__).parent
MARKER = ".simulated-fleet"
MAX_NODES = 1024


def models() -> dict[str, Any]:
    return {file.stem: json.loads(file.read_text()) for file in sorted(PACKAGE.glob("models/*.json"))}


def make_spec(
    model: str = "mi355x", os_name: str = "ubuntu", cpu: str = "amd", seed: int = 0, python: str = "", **options: Any
) -> dict[str, Any]:
    """`options` are for the subjects, which find them in node.spec["options"]."""
    known = models()
    return {
        "model": known[require_known("model", model, known)],
        "os": require_known("operating system", os_name, SYSTEMS),
        "cpu": require_known("CPU vendor", cpu, CPUS),
        "seed": seed,
        "python": python or os.path.realpath(sys.executable),
        "options": options,
    }


def write_node(
    folder: str | os.PathLike[str], faults: Sequence[str] = (), *, name: str = "node01", number: int = 1, **spec: Any
) -> Node:
    """Write one booted node into a new or empty folder. `spec` takes the arguments of make_spec."""
    node = Node(folder)
    if node.listdir(""):
        raise SimulatorError(f"{node} is not empty")
    node.write_json("sim/node.json", {"name": name, "number": number, **make_spec(**spec)})
    for file in PACKAGE.rglob("*.py"):
        node.write(f"sim/lib/simulator/{file.relative_to(PACKAGE)}", file.read_bytes())
    for shared in (CALL_LOG, LOAD_LOCK):
        node.write(shared, b"", 0o666)
    for subject in subjects():
        for path in getattr(subject, "PROGRAMS", ()):
            install(node, subject.__name__.rpartition(".")[2], path)
    run_hooks(node, "build")
    run_hooks(node, "on_boot")
    plant(node, *faults)
    run_hooks(node, "finish")
    return node


def node_names(count: int) -> list[str]:
    return [f"node{number:02d}" for number in range(1, count + 1)]


def read_faults(wanted: object, names: Sequence[str]) -> dict[str, list[str]]:
    """Accepts {node: [fault, ...]}, {node: "fault,fault"}, or text such as "node02:fault,fault,node03:fault"."""
    pairs: list[tuple[str, str]] = []
    if isinstance(wanted, Mapping):
        for host, listed in wanted.items():
            items = listed.replace(",", " ").split() if isinstance(listed, str) else listed or []
            if not isinstance(items, (list, tuple)):
                raise SimulatorError(f"the faults of {host} must be a list of names")
            pairs += [(str(host), str(item)) for item in items]
    elif isinstance(wanted, str):
        host = ""
        for word in ":".join(part.strip() for part in wanted.split(":")).replace(",", " ").split():
            named, _, item = word.rpartition(":")
            host = named or host
            if not host:
                raise SimulatorError(f"{word[:100]!r} names no node; write it as node01:FAULT")
            pairs.append((host, item))
    elif wanted:
        raise SimulatorError("faults must be given as {node: [fault, ...]} or as text such as node02:old_rocm")
    known = all_faults()
    faults: dict[str, list[str]] = {}
    for host, name in pairs:
        faults.setdefault(require_known("node", host, names), []).append(require_known("fault", name, known))
    return faults


def claim_folder(folder: Path) -> None:
    """Empty the nodes of an earlier fleet. Anything else in the folder, such as results, stays."""
    if folder.exists() and not (folder / MARKER).is_file() and (not folder.is_dir() or any(folder.iterdir())):
        raise SimulatorError(f"{folder} exists and is not a simulated fleet; choose a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text("The simulator replaces nodes/, sources/ and inventory.yml in this folder.\n")
    if (folder / "nodes").exists():
        shutil.rmtree(folder / "nodes")


def inventory_text(names: Sequence[str], racks: int, profile: str) -> str:
    lines = [
        "---",
        "# Simulated nodes. The simulator rewrites this file.",
        "all:",
        "  vars:",
        "    ansible_connection: local",
        "    ansible_become: false",
        "    ansible_pipelining: true",
        '    ansible_python_interpreter: "{{ ansible_playbook_python }}"',
        '    acceptance_sysroot: "{{ inventory_dir }}/nodes/{{ inventory_hostname }}"',
        "    acceptance_tool_sources:",
        *(f'      {tool}: "{{{{ inventory_dir }}}}/sources/{tool}.tar.gz"' for tool in SOURCES),
    ]
    if profile != "mi355x":
        lines.append(f"    acceptance_profile: {profile}")
    lines += ["  hosts:", *(f"    {name}:" for name in names)]
    if racks:
        lines.append("  children:")
    for rack in range(racks):
        members = [name for index, name in enumerate(names) if index * racks // len(names) == rack]
        lines += [f"    rack{rack + 1:02d}:", "      hosts:", *(f"        {name}:" for name in members)]
    return "\n".join(lines) + "\n"


def write_fleet(
    folder: str | os.PathLike[str], count: int, faults: object = None, *, racks: int = 0, **spec: Any
) -> dict[str, Node]:
    """Write FOLDER/nodes/node01, ..., FOLDER/sources and FOLDER/inventory.yml. A bad request changes nothing."""
    if not 1 <= count <= MAX_NODES:
        raise SimulatorError(f"the number of nodes must be from 1 to {MAX_NODES}, not {count}")
    if not 0 <= racks <= count:
        raise SimulatorError(f"the number of racks must be from 0 to {count}, not {racks}")
    names = node_names(count)
    planted = read_faults(faults, names)
    profile = make_spec(**spec)["model"]["name"].lower()
    top = Path(folder)
    claim_folder(top)
    nodes = {
        name: write_node(top / "nodes" / name, planted.get(name, ()), name=name, number=number, **spec)
        for number, name in enumerate(names, 1)
    }
    (top / "sources").mkdir(exist_ok=True)
    for tool in SOURCES:
        write_source(top / f"sources/{tool}.tar.gz", source_files(tool, nodes[names[0]].spec["python"]))
    (top / "inventory.yml").write_text(inventory_text(names, racks, profile))
    return nodes
