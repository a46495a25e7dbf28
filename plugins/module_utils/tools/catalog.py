"""Every load tool, by kind. Ansible sends a node only the code that is imported by name, so each has a line here."""

# ruff: noqa: F401
from __future__ import annotations

from typing import Any

from .agfhc.tool import AGFHC
from .babelstream.tool import BABELSTREAM
from .fabric.tool import FABRIC, IDLE
from .finance.tool import FINANCE
from .host.cpu import STRESS_NG
from .host.drives import FIO
from .host.memory import STRESSAPPTEST
from .rccl.tool import RCCL
from .rocblas_bench.tool import ROCBLAS_BENCH
from .rvs.tool import RVS
from .site.tool import SITE
from .spec import Tool
from .training.tool import TRAINING
from .transferbench.tool import TRANSFERBENCH

TOOLS: dict[str, Tool[Any, Any]] = {tool.kind: tool for tool in list(globals().values()) if isinstance(tool, Tool)}
