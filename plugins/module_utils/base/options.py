"""The options of the `sysroot` documentation fragment."""

from __future__ import annotations

SYSROOT_OPTIONS = {
    "sysroot": {"type": "path"},
    "tool_folders": {"type": "list", "elements": "str", "default": []},
}
