"""Whether a stored result is of the load that is asked for now. How a command line is spelt has no part in that."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils.tools.catalog import TOOLS


def load_of(kind: str, params: Mapping[str, object]) -> Mapping[str, object]:
    """The parameters that bear on the load, in one spelling. An empty one is left out."""
    load = TOOLS[kind].load or dict
    return {name: value for name, value in load(params).items() if value not in (None, "", [], {})}
