"""metrics.prom, for node_exporter's textfile collector. No label holds an observation, a serial or a finding's id."""

from __future__ import annotations

import datetime
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..model.checks import PASS
from ..model.text import plain
from ..records.files import write_whole
from ..verdict.fleet import Fleet
from ..verdict.results import Verdict
from .document import NodeEntry, VerdictDocument, checks_by_host

PREFIX = "instinct_acceptance_"
MAX_FIGURES, MAX_LABEL = 512, 253
"""Figures of one node, and characters. A host name may have that many."""
HELP = {
    "fleet_verdict": "1 for the verdict that the fleet has.",
    "judged_timestamp_seconds": "When the record was judged.",
    "node_info": "The node's group and profile, and whether its results are simulated.",
    "node_verdict": "1 for the verdict that the node has.",
    "last_reading_timestamp_seconds": "When the node was last read, or 0 if it never was.",
    "open_findings": "Results other than a pass. The cluster's own have the host (cluster).",
    "new_findings": "Failures and gaps that the run before did not have. Only a node in service has this.",
    "waiver_expiry_timestamp_seconds": "When the first of the waivers that the node relies on ends.",
    "figure": "A measured figure. Its name ends in its unit.",
}

Sample = tuple[str, Mapping[str, object], float]


def _seconds(iso: str) -> float:
    return datetime.datetime.fromisoformat(iso).timestamp()


def _of_node(host: str, node: NodeEntry, read_at: float) -> Iterator[Sample]:
    simulated = str(node["simulated"]).lower()
    yield (
        "node_info",
        {"host": host, "group": node["group"] or "", "profile": node["profile"], "simulated": simulated},
        1,
    )
    yield from (("node_verdict", {"host": host, "verdict": it}, it == node["verdict"]) for it in Verdict)
    yield "last_reading_timestamp_seconds", {"host": host}, int(read_at)
    if "in_service" in node:
        yield "new_findings", {"host": host}, len(node["in_service"]["new"])
    if last_days := [it["waiver"]["expires"] for it in node["checks"] if "waiver" in it]:
        yield "waiver_expiry_timestamp_seconds", {"host": host}, _seconds(f"{min(last_days)}T23:59:59Z")
    for it in itertools.islice(node["metrics"], MAX_FIGURES):
        yield "figure", {"host": host, "check": it["id"], "subject": it["subject"], "name": it["name"]}, it["value"]


def _samples(fleet: Fleet, document: VerdictDocument) -> Iterator[Sample]:
    yield from (("fleet_verdict", {"verdict": it}, it == document["verdict"]) for it in Verdict)
    yield "judged_timestamp_seconds", {}, _seconds(document["generated_at"])
    for host, node in document["nodes"].items():
        readings = fleet.nodes[host].history.inventories
        yield from _of_node(host, node, readings[-1].seconds if readings else 0)
    for host, checks in checks_by_host(document):
        for (check, status), count in Counter(
            (it["id"], it["status"]) for it in checks if it["status"] != PASS
        ).items():
            yield "open_findings", {"host": host, "check": check, "status": status}, count


def _label(name: str, value: object) -> str:
    text = plain(str(value))[:MAX_LABEL].replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{text}"'


def metrics_text(fleet: Fleet, document: VerdictDocument) -> bytes:
    # One series twice would make the exporter report an error, so the later sample stands.
    series: dict[str, dict[str, float]] = {name: {} for name in HELP}
    for name, labels, value in _samples(fleet, document):
        series[name][",".join(itertools.starmap(_label, labels.items()))] = value
    lines = []
    for name, samples in series.items():
        lines += [f"# HELP {PREFIX}{name} {HELP[name]}", f"# TYPE {PREFIX}{name} gauge"]
        lines += [f"{PREFIX}{name}{labels and f'{{{labels}}}'} {value:.15g}" for labels, value in samples.items()]
    return "\n".join([*lines, ""]).encode()


def write_metrics(path: Path, fleet: Fleet, document: VerdictDocument, say: Callable[[str], None]) -> None:
    """The exporter's folder may be another's to look after, and must not cost the run its reports."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, metrics_text(fleet, document))
    except OSError as error:
        say(f"WARNING: acceptance_metrics_file {path} was not written: {error.strerror}")
