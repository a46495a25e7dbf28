"""One-shot systemd units, which repeat a remedy at each boot before any work can start."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from .changes import Changes
from .saved import Refused

HEADER = "# Kept by instinct.acceptance for AMD Instinct GPUs.\n"
_FOLDER = "/etc/systemd/system"
_UNIT = """\
[Unit]
Description={description}
Before=slurmd.service docker.service containerd.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
{commands}
[Install]
WantedBy=multi-user.target
"""


def install_unit(changes: Changes, name: str, description: str, commands: Sequence[str]) -> None:
    if changes.machine.which("systemctl") is None:
        raise Refused("there is no systemd to repeat this at each boot")
    path = f"{_FOLDER}/{name}.service"
    lines = "".join(f"ExecStart={command}\n" for command in commands)
    changes.write(path, HEADER + _UNIT.format(description=description, commands=lines))
    # This link is all that `systemctl enable` makes, and making it here lets a rollback remove it.
    changes.link(f"{_FOLDER}/multi-user.target.wants/{name}.service", path)


def retire_units(changes: Changes) -> None:
    """Before a rollback removes their files, or systemd shows them as active until the next boot."""
    if not changes.machine.exists("/run/systemd/system"):
        return
    made = [path for path, file in changes.saved.files.items() if not file.before.exists]
    for folder, name in map(posixpath.split, made):
        if folder == _FOLDER and not changes.machine.run(["systemctl", "is-active", "--quiet", name]).problem:
            changes.run(["systemctl", "stop", name])
