"""verdict.json. Every other report is a view of this document. Keys may be added, never changed or removed."""

from __future__ import annotations

import json
import time
from collections import Counter

from ...module_utils.base.machine import Facts
from ..checks import bmc
from ..checks.catalog import find_check
from ..model.checks import UNKNOWN
from ..model.text import natural_order
from ..records.files import iso_time
from ..records.raw_output import raw_entries
from ..verdict.fleet import Fleet
from ..verdict.history import STEP
from ..verdict.node_report import NodeReport
from ..verdict.results import ACCEPTED, INCOMPLETE, REJECTED, Result
from .finance_rows import current_rows

FORMAT = 1
GPU_KEYS = ("device_id", "serial", "unique_id", "oam_id", "vbios")


def _system(facts: Facts) -> Facts:
    host = facts.get("host") or {}
    return {
        **(host.get("dmi") or {}),
        "os": (host.get("os") or {}).get("name"),
        "kernel": host.get("kernel"),
        "rocm": (host.get("rocm") or {}).get("version"),
        "driver": (facts.get("driver") or {}).get("version"),
    }


def _entry(result: Result) -> Facts:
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


def _node(node: NodeReport) -> Facts:
    facts, profile = node.history.last_known, node.settings.profile
    return {
        "verdict": node.verdict,
        "simulated": bool(facts.get("simulated", node.settings["sysroot"])),
        "replay": bool(facts.get("replay")),
        "group": node.settings["group"],
        "profile": profile.name,
        "edition": profile.data["edition"],
        "overrides": profile.data["overrides"],
        "system": _system(facts),
        "gpus": {at: {key: gpu.get(key) for key in GPU_KEYS} for at, gpu in (facts.get("gpus") or {}).items()},
        "checks": [_entry(result) for result in node.shown],
        "metrics": [
            {"id": result.id, "subject": result.finding.subject, "name": name, "value": value}
            for result in node.results
            if not result.earlier
            for name, value in result.finding.metrics.items()
        ],
        "attempts": node.attempts,
        "finance": current_rows(node),
    }


def _by_host(pairs: list[tuple[str, Facts]]) -> list[Facts]:
    """Each distinct entry once, with the hosts that have it."""
    merged: dict[str, Facts] = {}
    for host, entry in pairs:
        hosts = merged.setdefault(json.dumps(entry, sort_keys=True), {**entry, "hosts": []})["hosts"]
        if host not in hosts[-1:]:
            hosts.append(host)
    return list(merged.values())


def _waivers(fleet: Fleet) -> list[Facts]:
    waivers = _by_host([(host, waiver) for host, node in fleet.nodes.items() for waiver in node.settings["waivers"]])
    for entry in waivers:
        waiver = {key: value for key, value in entry.items() if key != "hosts"}
        used_on = [host for host in entry["hosts"] if any(r.waiver == waiver for r in fleet.nodes[host].results)]
        used = used_on or any(result.waiver == waiver for result in fleet.cluster)
        entry["state"] = "expired" if entry["expires"] < fleet.today else "applied" if used else "unused"
        entry["hosts"] = used_on or entry["hosts"]
    return waivers


def _not_verified(node: NodeReport) -> list[str]:
    through_bmc = any(result.id == "bios.redfish" for result in node.results)
    return [
        *node.settings.profile.data["not_verified"],
        *([] if through_bmc else [bmc.WITHOUT_BMC]),
        *(f"{result.id}: {result.finding.observed}" for result in node.results if result.finding.not_verified),
    ]


def verdict_document(fleet: Fleet) -> Facts:
    nodes = {host: _node(fleet.nodes[host]) for host in sorted(fleet.nodes, key=natural_order)}
    verdicts = Counter(node["verdict"] for node in nodes.values())
    profiles = [(host, node.settings.profile.data) for host, node in fleet.nodes.items()]
    return {
        "format": FORMAT,
        "verdict": fleet.verdict,
        "simulated": any(node["simulated"] for node in nodes.values()),
        "replay": any(node["replay"] for node in nodes.values()),
        "generated_at": iso_time(time.time()),
        "counts": {verdict: verdicts[verdict] for verdict in (ACCEPTED, REJECTED, INCOMPLETE)},
        "nodes": nodes,
        "cluster": {
            "checks": [result.as_json() for result in fleet.cluster],
            **({"fabric": fleet.fabric} if fleet.fabric else {}),
        },
        "overrides": _by_host([(host, change) for host, data in profiles for change in data["overrides"]]),
        "waivers": _waivers(fleet),
        "notes": _by_host([(host, {"text": text}) for host, data in profiles for text in data["notes"]]),
        "not_verified": _by_host(
            [(host, {"text": text}) for host, node in fleet.nodes.items() for text in _not_verified(node)]
        ),
        "retired": fleet.retired,
        "runs": [{"id": run.id, "sha256": run.seal_digest, "sealed": run.sealed} for run in fleet.runs],
    }
