"""The fabric tests. Only the fabric stage plans them, so they have no module, and they bring their own trial."""

from __future__ import annotations

from typing import Any

from ..spec import Tool
from .step import run_fabric

FABRIC: Tool[Any, Any] = Tool(kind="fabric", run=run_fabric)
