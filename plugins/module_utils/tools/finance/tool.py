"""The finance benchmark. It needs no trial: the program is our own, and begins by checking itself."""

from __future__ import annotations

from collections.abc import Mapping

from ..spec import ModuleStep, Tool, one_of
from .build import COMPILERS, digest_of
from .request import OPTIONS, make_params
from .step import run_finance
from .workloads import WORKLOADS


def _prepare(step: ModuleStep) -> None:
    step.files = step.params["sources"] or {}
    step.params = make_params(step.params["workload"], step.params, digest_of(step.files))


def _load(params: Mapping[str, object]) -> Mapping[str, object]:
    """Tuning a kernel neither voids a result nor explains a fault."""
    return {name: value for name, value in params.items() if name != "source_digest"}


FINANCE = Tool(
    kind="finance",
    run=run_finance,
    program=lambda params: COMPILERS[params["backend"]],
    options={"workload": one_of(list(WORKLOADS)), **OPTIONS, "sources": {"type": "dict"}},
    timeout_s=86400,
    prepare=_prepare,
    load=_load,
)
