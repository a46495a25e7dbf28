"""The options of the `sysroot` documentation fragment."""

from __future__ import annotations

from .machine import Facts

SYSROOT_OPTIONS: Facts = {
    "sysroot": {"type": "path"},
    "tool_folders": {"type": "list", "elements": "str", "default": []},
}
