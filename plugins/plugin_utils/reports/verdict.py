"""Builds verdict.json. The other reports draw on it, and some also on the judged fleet and the records."""

from __future__ import annotations

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from ...module_utils.base.facts import Gpu, Inventory
from ..checks import bmc
from ..checks.catalog import find_check
from ..checks.order.check import ORDER, WITHOUT_ORDER
from ..config.criteria import OVERRIDES
from ..config.site_checks import SITE_VARIABLES
from ..config.waivers_and_repairs import Waiver
from ..model.checks import PASS, UNKNOWN
from ..model.text import host_list, natural_order
from ..records.files import iso_time
from ..records.kinds import STEP
from ..records.raw_output import raw_entries
from ..records.run import Run
from ..verdict.fleet import Fleet
from ..verdict.node_report import Metric, NodeReport
from ..verdict.results import CheckEntry, Result, Verdict
from ..verdict.waivers import Waivers
from .comparisons import comparisons, told_before
from .document import (
    FORMAT,
    ClusterEntry,
    Event,
    GpuEntry,
    NodeEntry,
    RunEntry,
    Statement,
    System,
    VerdictDocument,
    WaiverEntry,
    WaiverState,
)
from .finance_rows import current_rows
from .in_service import LENIENCY
from .ledger_entries import PartEntries, finding_entries, repair_entries
from .places import Places
from .story import Story

T = TypeVar("T")


def _system(facts: Inventory) -> System:
    host = facts.get("host") or {}
    system = System(
        os=host["os"].get("name") if host.get("os") else None,
        kernel=host.get("kernel"),
        rocm=(host.get("rocm") or {}).get("version"),
        driver=facts["driver"].get("version") if facts.get("driver") else None,
    )
    return {**host["dmi"], **system} if host.get("dmi") else system


def _entry(result: Result) -> CheckEntry:
    """An `unknown` also says what was expected, where the raw text is and, for a load test, which command gave it."""
    entry, evidence = result.as_json(), result.evidence
    if result.finding.status != UNKNOWN:
        return entry
    if not entry["expected"] and (check := find_check(result.id)):
        entry["expected"] = f"readable evidence for: {check.title}"
    if evidence and evidence.raw:
        entry["raw"] = evidence.raw.path
        ran = [it for it in raw_entries(evidence.raw.text()) if "exit_code" in it] if evidence.kind == STEP else []
        if ran:
            entry["command"] = next((it for it in ran if it["exit_code"]), ran[-1])["source"]
    return entry


def _explained(result: Result, places: Places) -> CheckEntry:
    """With the parts behind it, and the waiver that would excuse it had it not expired."""
    entry = _entry(result)
    if result.status == PASS:
        return entry
    at_any_date = Waivers(places.ledger, places.host, today="")
    if not result.waiver and (waiver := at_any_date.applied(result, places.entries.get(result.finding_id)).waiver):
        entry["expired_waiver"] = waiver
    return {**entry, **places.blame(result)}


def _gpu(gpu: Gpu) -> GpuEntry:
    return GpuEntry(
        device_id=gpu.get("device_id"),
        serial=gpu.get("serial"),
        unique_id=gpu.get("unique_id"),
        oam_id=gpu.get("oam_id"),
        vbios=gpu.get("vbios"),
    )


def _node(story: Story, compared_before: list[Event], signoffs: list[Run], now: str) -> NodeEntry:
    node, places = story.node, story.places
    checks = [_explained(result, places) for result in node.shown]
    facts, profile = node.history.last_known, node.settings.profile
    entry: NodeEntry = {
        "verdict": node.verdict,
        "simulated": bool(facts.get("simulated", node.settings["sysroot"])),
        "replay": bool(facts.get("replay")),
        "group": node.settings["group"],
        "profile": profile.name,
        "edition": profile.data["edition"],
        "overrides": profile.data["overrides"],
        "system": _system(facts),
        "gpus": {at: _gpu(gpu) for at, gpu in (facts.get("gpus") or {}).items()},
        "checks": checks,
        "metrics": [
            Metric(id=result.id, subject=result.finding.subject, name=name, value=value)
            for result in node.results
            if not result.earlier
            for name, value in result.finding.metrics.items()
        ]
        + node.sensor_figures,
        "attempts": list(map(places.with_parts, node.attempts)),
        "finance": current_rows(node),
        "gpu_slots": places.gpu_slots(),
        "story": story.events(checks, comparisons(compared_before, checks, places.entries, now), signoffs, now),
    }
    return {**entry, "in_service": node.in_service} if node.in_service else entry


def _with_hosts(by_host: Mapping[str, Iterable[T]]) -> list[tuple[T, list[str]]]:
    """Each distinct entry once, with the hosts that have it."""
    merged: dict[str, tuple[T, list[str]]] = {}
    for host, entries in by_host.items():
        for entry in entries:
            hosts = merged.setdefault(json.dumps(entry, sort_keys=True), (entry, []))[1]
            if host not in hosts[-1:]:
                hosts.append(host)
    return list(merged.values())


def _statements(by_host: Mapping[str, list[str]]) -> list[Statement]:
    return [{"text": text, "hosts": hosts} for text, hosts in _with_hosts(by_host)]


def _waiver(fleet: Fleet, waiver: Waiver, hosts: list[str]) -> WaiverEntry:
    used_on = [host for host in hosts if any(result.waiver == waiver for result in fleet.nodes[host].results)]
    used = used_on or any(result.waiver == waiver for result in fleet.cluster)
    state = WaiverState.APPLIED if used else WaiverState.UNUSED
    return {
        **waiver,
        "hosts": used_on or hosts,
        "state": WaiverState.EXPIRED if waiver["expires"] < fleet.today else state,
    }


def _cluster(fleet: Fleet) -> ClusterEntry:
    checks = [result.as_json() for result in fleet.cluster]
    return {"checks": checks, "fabric": fleet.fabric} if fleet.fabric else {"checks": checks}


def run_entries(runs: list[Run]) -> list[RunEntry]:
    return [{"id": run.id, "sha256": run.seal_digest, "sealed": run.sealed} for run in runs]


def _not_verified(node: NodeReport) -> list[str]:
    through_bmc = any(result.id == "bios.redfish" for result in node.results)
    return [
        *node.settings.profile.data["not_verified"],
        *([] if through_bmc else [bmc.WITHOUT_BMC]),
        *([] if any(result.id == ORDER for result in node.results) else [WITHOUT_ORDER]),
        *(f"{result.id}: {result.finding.observed}" for result in node.results if result.finding.not_verified),
    ]


def _uneven_criteria(fleet: Fleet) -> Iterator[Statement]:
    """A host's own variable replaces its group's, which is easily overlooked."""
    groups: dict[str, list[NodeReport]] = defaultdict(list)
    for node in fleet.nodes.values():
        groups[node.settings["group"] or "all"].append(node)
    for group, nodes in groups.items():
        having: dict[str, dict[str, None]] = defaultdict(dict)
        for node in nodes:
            data = node.settings.profile.data
            changed = (
                f"The override of {it['check']} {it['limit']}" for it in data["overrides"] if it["origin"] == OVERRIDES
            )
            added = (f"The check {it}" for variable in SITE_VARIABLES for it in data.get(variable.added, []))
            for name in (*added, *changed):
                having[name][node.host] = None
        for name, hosts in having.items():
            if lacking := [node.host for node in nodes if node.host not in hosts]:
                text = f"{name} covers only part of the group {group}, and leaves out {host_list(lacking)}."
                yield {"text": text, "hosts": list(hosts)}


def _changed_orders(fleet: Fleet) -> Iterator[Statement]:
    """A list that was edited to fit the delivery leaves no finding, so whoever signs is told."""
    names = list(dict.fromkeys(filter(None, (run.about.get("order") for run in fleet.runs))))
    if names[1:]:
        yield {"text": f"The order was changed. The runs had: {'; '.join(names)}.", "hosts": list(fleet.nodes)}


def verdict_document(fleet: Fleet) -> VerdictDocument:
    now, findings, repairs = iso_time(time.time()), finding_entries(fleet), repair_entries(fleet)
    by_id, before = {finding["id"]: finding for finding in findings}, told_before(fleet.runs)
    signoffs = [run for run in fleet.runs if "signoff" in run.about]
    nodes = {
        host: _node(
            Story(fleet.nodes[host], Places(fleet.ledger, host), by_id, repairs), before.get(host, []), signoffs, now
        )
        for host in sorted(fleet.nodes, key=natural_order)
    }
    verdicts = Counter(node["verdict"] for node in nodes.values())

    def each(read: Callable[[NodeReport], T]) -> dict[str, T]:
        return {host: read(node) for host, node in fleet.nodes.items()}

    overrides = _with_hosts(each(lambda node: node.settings.profile.data["overrides"]))
    waivers = _with_hosts(each(lambda node: node.settings.waivers))
    return {
        "format": FORMAT,
        "verdict": fleet.verdict,
        "simulated": any(node["simulated"] for node in nodes.values()),
        "replay": any(node["replay"] for node in nodes.values()),
        "generated_at": now,
        "counts": {verdict: verdicts[verdict] for verdict in Verdict},
        "nodes": nodes,
        "cluster": _cluster(fleet),
        "overrides": [{**change, "hosts": hosts} for change, hosts in overrides],
        "waivers": [_waiver(fleet, waiver, hosts) for waiver, hosts in waivers],
        "notes": [
            *_statements(each(lambda node: node.settings.profile.data["notes"])),
            *_statements(each(lambda node: [LENIENCY] if node.in_service else [])),
            *_uneven_criteria(fleet),
            *_changed_orders(fleet),
        ],
        "withdrawn_comparisons": _statements(each(lambda node: node.withdrawn_comparisons)),
        "not_verified": _statements(each(_not_verified)),
        "retired": fleet.retired,
        "excluded": fleet.excluded,
        "runs": run_entries(fleet.runs),
        "findings": findings,
        "parts": PartEntries(fleet.ledger),
        "repairs": repairs,
    }
