"""`node.drift`: what has changed since the node was signed for, or else first accepted."""

from __future__ import annotations

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest

from ...module_utils.base.facts import Gpu, Inventory
from ..checks.comparisons import DRIFT, ERRORS, FIRMWARE, PARTS, PERFORMANCE, SETTINGS, compared_with, shortfall_percent
from ..model.checks import FAIL, PASS, WARN, Finding, Reason, Rule
from ..model.text import figure
from ..records.run import Evidence, Run
from .acceptances import Acceptance
from .baselines import baselines
from .history import History
from .identity import Identity, gpu_addresses, gpu_serials, nics_of
from .kept_comparisons import with_kept_failures
from .ledger import Ledger
from .node_report import NodeReport
from .outliers import samples_of
from .results import Result

SECTIONS = {"parts": PARTS, "software": FIRMWARE, "setup": SETTINGS}
INTENDED = "If this was intended, set accepted_since of node.drift to the date of the change."
REMEDIES = {
    PERFORMANCE: "Look for a change of firmware, settings or cooling. Failing that, take both results to the vendor.",
    ERRORS: "Tell the vendor if it keeps rising. Out of service, run the burn-in again with acceptance_force=true.",
    **dict.fromkeys(SECTIONS.values(), INTENDED),
}
_SERIOUS = ("uncorrectable", "deferred", "retired", "pending", "unreservable")
UNREAD = "not on record"


def _flattened(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name} {key}", item)
    elif value is not None:
        yield name, value if isinstance(value, str) else json.dumps(value)


def _spelt_out(section: Mapping[str, str]) -> dict[str, str]:
    """An identity holds each family of settings as one JSON text."""
    flat: dict[str, str] = {}
    for name, text in section.items():
        flat.update(_flattened(name, json.loads(text) if text.startswith('{"') or text == "{}" else text))
    return flat


def _change(name: str, then: str, now: str) -> str:
    if name != "kernel arguments" or sorted(then.split()) == sorted(now.split()):
        return f"{name} was {then}, is {now}"
    gone, added = ([word for word in a.split() if word not in b.split()] for a, b in ((then, now), (now, then)))
    return f"{name}: removed {' '.join(gone) or 'none'}; added {' '.join(added) or 'none'}"


def _changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    """The same change on several GPUs is told once."""
    gpus: dict[str, list[str]] = defaultdict(list)
    for name in {**then, **now}:
        if then.get(name) != now.get(name):
            _gpu, address, rest = name.split(" ", 2) if name.startswith("GPU ") else ("", "", name)
            gpus[_change(rest, then.get(name, UNREAD), now.get(name, UNREAD))].append(address)
    for text, addresses in gpus.items():
        yield (f"{len(addresses)} GPUs: " if addresses[1:] else f"GPU {addresses[0]}: " if addresses[0] else "") + text


def _identity_in_run(history: History, inventory: Evidence) -> Identity:
    """The BMC is read only at the start of a run, so the reading after the load lacks its settings."""
    readings = [piece for piece in history.inventories if piece.run == inventory.run]
    setup = {name: text for piece in readings for name, text in history.identity_at(piece)["setup"].items()}
    return {**history.identity_at(inventory), "setup": setup}


def _serial(identity: Identity, address: str) -> str:
    serials = dict(gpu_serials(identity, address))
    return serials.get("serial") or min(serials.values(), default="none")


def _other_gpus(then: Identity, now: Identity, facts_then: Inventory) -> Iterator[tuple[str, str]]:
    """By address, each that is gone, new or replaced. Its firmware and settings are then no news."""
    for address in sorted(gpu_addresses(then) | gpu_addresses(now)):
        if gpu_serials(then, address).isdisjoint(gpu_serials(now, address)):
            oam = facts_then.get("gpus", {}).get(address, {}).get("oam_id")
            change = f"GPU {address}: serial was {_serial(then, address)}, is {_serial(now, address)}"
            yield address, change + ("" if oam is None else f" (OAM {oam:g})")


def _other_small_parts(then: Identity, now: Identity) -> Iterator[str]:
    """Of the kinds that were read both times."""
    before, after = (
        {**it.get("small_parts", {}), **{f"nic {at}": guid for at, (_name, guid) in nics_of(it).items()}}
        for it in (then, now)
    )
    kinds = {key.split()[0] for key in before} & {key.split()[0] for key in after}
    for key in before | after:
        if " " in key and key.split()[0] in kinds and before.get(key) != after.get(key):
            yield f"{key}: serial was {before.get(key, 'none')}, is {after.get(key, 'none')}"


def _configuration(node: NodeReport, baseline: Acceptance) -> Iterator[tuple[str, str, str]]:
    then = _identity_in_run(baseline.history, baseline.reading)
    now = _identity_in_run(node.history, node.history.inventories[-1])
    other_gpus = dict(_other_gpus(then, now, baseline.reading.inventory))
    yield from ((PARTS, PARTS, text) for text in (*other_gpus.values(), *_other_small_parts(then, now)))
    told = tuple(f"GPU {address} " for address in other_gpus)
    for section, kind in SECTIONS.items():
        if then[section] != now[section]:
            before = {name: text for name, text in then[section].items() if not name.startswith(told)}
            # A family that is read for the first time, by a newer release or a BMC added since, has not changed.
            comparable = {name: text for name, text in now[section].items() if name in before}
            changes = _changes(_spelt_out(before), _spelt_out(comparable))
            yield from ((kind, kind, text) for text in changes)


def _counts(gpu: Gpu) -> dict[str, int]:
    pages = {f"pages {state}": count for state, count in (gpu.get("bad_pages") or {}).items()}
    return {name: count for name, count in {**(gpu.get("counters") or {}), **pages}.items() if isinstance(count, int)}


def _errors(node: NodeReport, baseline: Acceptance, rule: Rule) -> Iterator[tuple[str, str, str]]:
    then, now = baseline.reading.inventory, node.history.last_known
    rebooted = then["host"].get("boot_id") != now["host"].get("boot_id")
    identities = baseline.history.identity_at(baseline.reading), node.history.identity
    for address, gpu in (now.get("gpus") or {}).items():
        if not gpu_serials(identities[0], address) & gpu_serials(identities[1], address):
            continue  # Another part, which is reported as such.
        faults = (it for it in node.results if it.status == FAIL and it.finding.code == Reason.ERRORS_COUNTED)
        if node.history.in_service and any(it.finding.subject == address for it in faults):
            continue  # Its own check has said so.
        before, counters = _counts(then["gpus"][address]), gpu.get("counters") or {}
        for name, count in _counts(gpu).items():
            # Counters start from zero when the driver does. Bad pages are kept in the GPU.
            restarted = (rebooted or count < before.get(name, 0)) and name in counters
            new = count - (0 if restarted else before.get(name, 0))
            if new > (0 if name.endswith(_SERIOUS) else rule["max_new_corrected_errors"]):
                yield ERRORS, address, f"{name}: {new} new, {count} in all"


def _judge(node: NodeReport, baseline: Acceptance, rule: Rule) -> list[Result]:
    when = f"when {baseline.when}"

    def drifted(kind: str, subject: str, observed: str, stage: str, evidence: Evidence | None) -> Result:
        finding = Finding(FAIL if kind in rule["fail_on"] else WARN, observed, f"as {when}", subject, REMEDIES[kind])
        return Result(DRIFT, stage, rule.source, finding, evidence)

    changes = [*_configuration(node, baseline), *_errors(node, baseline, rule)]
    results = [drifted(*change, "", node.history.current) for change in changes]
    methods = [piece.data.get("params") for piece in baseline.evidence.values()]
    measured: dict[str, None] = {}
    for sample in samples_of(node):
        result, piece = sample.result, sample.result.evidence
        earlier = baseline.metrics.get((result.id, result.finding.subject, sample.metric))
        if not earlier or not piece or piece.run <= baseline.reading.run or piece.data.get("params") not in methods:
            continue
        measured[result.id], was = None, statistics.median(earlier)
        if shortfall_percent(sample.metric, sample.value, was) >= rule["min_gap_percent"]:
            what = " ".join(filter(None, [result.id, "" if sample.gpu else result.finding.subject]))
            observed = f"{what}: {sample.metric} was {figure(was)}, is {figure(sample.value)}"
            observed += f" ({compared_with(sample.value, was)})"
            results.append(drifted(PERFORMANCE, sample.gpu or result.id, observed, result.stage, piece))
    observed = f"the same parts, firmware and settings as {when}, and no notable new errors"
    observed += " beyond those that fail another check" * node.history.in_service
    observed += f"; measured again: {', '.join(measured) or 'nothing'}"
    return results or [Result(DRIFT, "", rule.source, Finding(PASS, observed), node.history.current)]


def _by_rule(
    runs: list[Run], nodes: Mapping[str, NodeReport], ledger: Ledger, rules: Mapping[str, Rule]
) -> Iterator[tuple[str, list[Result]]]:
    since = {host: rule["accepted_since"] or "" for host, rule in rules.items() if nodes[host].history.current}
    for host, baseline in baselines(runs, ledger, since, nodes).items():
        nodes[host].baselines.append(baseline.reading)
        yield host, _judge(nodes[host], baseline, rules[host])


def drift(runs: list[Run], nodes: Mapping[str, NodeReport], ledger: Ledger) -> Iterator[tuple[str, list[Result]]]:
    """Nothing for a node that has not been examined since it was accepted."""
    given = {host: node.settings.profile.rules.get(DRIFT) for host, node in nodes.items()}
    results = dict(_by_rule(runs, nodes, ledger, {host: rule for host, rule in given.items() if rule and rule.enabled}))
    # Each node's first kept rule, then its second: one search for baselines serves the fleet.
    for kept in zip_longest(*(node.kept_comparisons.get(DRIFT, []) for node in nodes.values())):
        rules = {host: rule for host, rule in zip(nodes, kept, strict=True) if rule}
        for host, found in _by_rule(runs, nodes, ledger, rules):
            results[host] = with_kept_failures(results.get(host, []), found)
    yield from results.items()
