"""When a node was accepted, as the sealed verdicts of runs and sign-offs say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypedDict, cast

from ..config.waivers_and_repairs import ACCESS
from ..records.run import Evidence, Run
from ..records.verdict_file import EarlierVerdict
from .history import History
from .node_record import NodeRecord
from .node_report import InService, Metric
from .results import ACCEPTED, CheckEntry


class SealedNode(TypedDict, total=False):
    """What is read of a node in an earlier verdict.json."""

    verdict: str
    simulated: bool
    checks: list[CheckEntry]
    metrics: list[Metric]
    in_service: InService


@dataclass(frozen=True)
class Acceptance:
    run: str
    signed_at: str
    """Empty unless `run` is the record of a sign-off."""
    history: History
    """Of the name that the node had then."""
    reading: Evidence
    evidence: dict[str, Evidence]
    """What the verdict rested on, by path."""
    metrics: dict[tuple[str, str, str], list[float]]

    @property
    def when(self) -> str:
        what = (
            f"signed off on {self.signed_at[:10]}" if self.signed_at else f"accepted on {self.reading.recorded_at[:10]}"
        )
        return f"{what} (run {self.run.partition('-')[0]})"


def _acceptance(run: Run, entry: SealedNode, record: NodeRecord) -> Acceptance | None:
    history = record.history
    cited = {check.get("evidence"): check["id"] for check in entry["checks"]}
    evidence = {piece.path: piece for piece in history.evidence if piece.path in cited and not piece.damage}
    access = next(check.get("evidence") for check in entry["checks"] if check["id"] == ACCESS)
    if access not in evidence or entry["simulated"] != bool(history.last_known.get("simulated")):
        return None
    if evidence[access].run in record.check_mode_runs and "signoff" not in run.about:
        return None  # Its limits and waivers were only being tried.
    metrics = defaultdict(list)
    for metric in entry["metrics"]:
        metrics[metric["id"], metric["subject"], metric["name"]].append(metric["value"])
    signed_at = run.about["started_at"] if "signoff" in run.about else ""
    return Acceptance(run.id, signed_at, history, evidence[access], evidence, metrics)


def acceptances(
    runs: Iterable[Run],
    records: Mapping[str, NodeRecord],
    may_be_in: Callable[[Run, str], bool] = lambda _run, _host: True,
    also_in_service: Callable[[str], bool] = lambda _host: False,
    will_do: Callable[[Acceptance, str], bool] = lambda _acceptance, _host: True,
) -> Iterator[tuple[str, Acceptance]]:
    """For each node, the first that these runs hold. A verdict that was reached in service accepts nothing anew."""
    waiting = dict(records)
    for run in runs:
        if not waiting:
            return
        wanted = [it for it in waiting if may_be_in(run, it) and (also_in_service(it) or not run.was_in_service(it))]
        if not (wanted and run.sealed and (verdict := EarlierVerdict.of(run))):
            continue
        for host in wanted:
            entry = cast(SealedNode, verdict.node(host, b'"verdict": "accepted"'))
            counts = entry.get("verdict") == ACCEPTED and (also_in_service(host) or "in_service" not in entry)
            if counts and (found := _acceptance(run, entry, waiting[host])) and will_do(found, host):
                del waiting[host]
                yield host, found
