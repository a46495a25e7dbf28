"""Whether a stored result is of the load that is asked for now. How a command line is spelt has no part in that."""

from __future__ import annotations

from dataclasses import asdict

from ...module_utils.base.machine import Facts
from ...module_utils.tools.agfhc.step import duration_seconds
from ...module_utils.tools.rccl.request import Request

# Every other parameter counts, so that one which is added later cannot be overlooked.
ONLY_ABOUT_OUTPUT = ("label", "result_file", "algorithm_columns", "collective_timeout_s")
_RCCL_DEFAULTS = asdict(Request())


def load_of(kind: str, params: Facts) -> Facts:
    """The parameters that bear on the load, in one spelling. One that is empty or at its default is left out."""
    load = {name: value for name, value in params.items() if name not in ONLY_ABOUT_OUTPUT}
    if kind == "agfhc" and load.get("duration"):
        load["duration"] = duration_seconds(load["duration"])
    defaults = _RCCL_DEFAULTS if kind == "rccl" else {}
    return {name: value for name, value in load.items() if value not in (None, "", [], {}, defaults.get(name))}
