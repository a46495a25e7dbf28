"""The ROCm Validation Suite, as far as being installed goes."""

from __future__ import annotations

from ..catalogue import fault
from ..node import Node
from ..standin import complain


def rvs(node: Node, argv: list[str]) -> int:
    if "--version" not in argv:
        return complain("rvs: this stand-in knows only --version")
    print("1.3.0")
    return 0


PROGRAMS = {"opt/rocm/bin/rvs": rvs}


@fault("tools.installed")
def rvs_missing(node: Node) -> None:
    """RVS is not installed."""
    node.remove("opt/rocm/bin/rvs")
