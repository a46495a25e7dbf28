"""Fetches one node's capture."""

from __future__ import annotations

import base64
from pathlib import Path

from ..config.needed_programs import needed_programs
from ..records.files import safe_name, write_whole
from .errors import ModuleFailed, Unreachable
from .node import NodeRun


def capture(node: NodeRun, folder: Path, names: list[str]) -> dict[str, bool | str]:
    salt, timeout_s = node.session.fleet["salt"], node.settings["tool_timeout_seconds"]
    more = {"programs": needed_programs(node.settings), "load_driver": not node.settings["in_service"]}
    try:
        reply = node.call("node_capture", True, salt=salt, names=names, timeout_s=timeout_s, **more)
    except (Unreachable, ModuleFailed) as problem:
        return {"failed": True, "msg": f"no capture was taken: {problem}"}
    path = folder.expanduser().absolute() / f"{safe_name(node.host)}.tar.gz"
    if not node.session.fleet["check_mode"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, base64.b64decode(reply["archive"]))
    return {"changed": True, "path": str(path)}
