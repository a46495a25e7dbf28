"""The fabric tests. Only the fabric stage plans them, so they have no module, and they bring their own trial."""

from __future__ import annotations

from ..spec import Tool
from .idle import IdleResult, run_idle
from .params import FabricParams
from .step import FabricResult, run_fabric

FABRIC: Tool[FabricParams, FabricResult] = Tool(kind="fabric", run=run_fabric)
IDLE: Tool[object, IdleResult] = Tool(kind="idle", run=run_idle)
