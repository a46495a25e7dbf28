"""cabling.csv: a row for each backend NIC, with the switch port that it was found on."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from ..checks.network.cabling import CABLING
from ..checks.nic import NICS
from ..model.checks import PASS, worst
from ..records.files import write_pieces
from ..verdict.fleet import Fleet
from ..verdict.network import cables_as_found
from .tables import csv_text

COLUMNS = ("node", "group", "rail", "gpu", "nic", "interface", "switch", "port", "chassis_id", "status", "recorded_at")


def _rows(fleet: Fleet) -> Iterator[list[object]]:
    for host, cables in cables_as_found(fleet.nodes.values()).items():
        node = fleet.nodes[host]
        results, read_at = [it for it in node.results if it.id == CABLING], node.history.of_kind(NICS)[-1].recorded_at
        for cable in cables:
            switch = cable.switch
            far_end = (switch["name"], switch["port"], switch["chassis"]) if switch else (None, None, None)
            status = worst([PASS, *(it.status for it in results if it.finding.subject in ("", cable.device))])
            near_end = cable.rail, cable.gpu, cable.device, cable.netdev
            yield [host, node.settings["group"], *near_end, *far_end, status.value, read_at]


def write_cabling(folder: Path, fleet: Fleet) -> None:
    """There is none until the fabric stage has read the NICs."""
    (folder / "cabling.csv").unlink(missing_ok=True)
    if rows := list(_rows(fleet)):
        write_pieces(folder / "cabling.csv", csv_text(COLUMNS, rows))
