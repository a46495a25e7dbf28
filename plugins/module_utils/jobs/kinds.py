"""The kinds of step that a plan may hold. Plans on nodes and stored evidence name them, so a name never changes."""

from __future__ import annotations

from collections.abc import Callable

from ..fabric.step import run_fabric
from ..finance.step import run_finance
from ..machine import Facts
from ..rccl.step import run_rccl
from ..tools.agfhc import run_agfhc
from .context import StepContext

KINDS: dict[str, Callable[[StepContext, Facts], Facts]] = {
    "agfhc": run_agfhc,
    "fabric": run_fabric,
    "finance": run_finance,
    "rccl": run_rccl,
}
