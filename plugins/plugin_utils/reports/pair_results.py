"""The file that a CVS configuration asks for with `pairwise_results_file`."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from ..model.checks import ACCEPTABLE
from ..records.files import write_whole
from ..verdict.fleet import Fleet

PAIRS = "fabric.rccl_pairs"


def write_pair_results(fleet: Fleet, say: Callable[[str], None]) -> None:
    paths = {node.settings.options.get("pair_results_file") for node in fleet.nodes.values()} if fleet.fabric else ()
    for path in filter(None, paths):
        statuses = {
            host: [found.status for found in node.results if found.id == PAIRS] for host, node in fleet.nodes.items()
        }
        valid = [host for host, own in statuses.items() if own and set(own) <= set(ACCEPTABLE)]
        pairs = [pair for pair in fleet.fabric["pairs"] if pair["check"] == PAIRS]
        document = {"valid": valid, "excluded": sorted(set(statuses) - set(valid)), "pairs": pairs}
        try:
            write_whole(Path(path).absolute(), json.dumps(document, indent=1).encode())
        except OSError as error:
            say(f"pairwise_results_file {path} was not written: {error.strerror}")
