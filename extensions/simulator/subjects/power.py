"""Rebooting a simulated node. Nothing here reaches the real machine."""

from __future__ import annotations

from ..catalogue import run_hooks
from ..node import Node
from ..standin import complain

POWER_BUTTON = "run/sim-power"
"""A pipe that exists where something else owns the node's processes. That owner ends them and runs sim/power-on."""


def reboot(node: Node) -> None:
    """Give the node a new boot id and a fresh log, and run every subject's on_shutdown and on_boot."""
    run_hooks(node, "on_shutdown")
    run_hooks(node, "on_boot")


def reboot_program(node: Node, argv: list[str]) -> int:
    if node.exists(POWER_BUTTON):
        node.write(POWER_BUTTON, "reboot")
    else:
        reboot(node)
    return 0


def shutdown(node: Node, argv: list[str]) -> int:
    if not {"-r", "--reboot"} & set(argv):
        return complain("shutdown: a simulated node can only reboot (-r)")
    return reboot_program(node, argv)


PROGRAMS = {"usr/sbin/reboot": reboot_program, "usr/sbin/shutdown": shutdown, "sim/power-on": reboot_program}
