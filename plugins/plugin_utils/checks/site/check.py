"""`site.NAME`: a site's own check, as a JMESPath query over the recorded facts and a comparison."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType

from ....module_utils.base.facts import Gpu, Inventory
from ...model import values
from ...model.checks import FAIL, INSPECTION_STAGES, PASS, WARN, Check, Finding, Mender, Rule
from ..evidence import NoEvidence, each_gpu
from . import load
from .comparison import COMPARISONS, Wanted, shown


def _queries() -> ModuleType:
    """Imported late: a site without checks of its own needs neither jmespath nor the time to load it."""
    try:
        from . import query
    except ImportError as error:
        raise values.BadInput(f"site checks need `pip install jmespath` on the controller ({error})") from None
    return query


def _query(value: object) -> str:
    _queries().parsed(values.text(value))
    return values.text(value)


def _wanted(rule: Rule) -> dict[str, Wanted]:
    return {name: rule[name] for name in COMPARISONS if rule[name] is not None}


def _validate(rule: Rule) -> None:
    if not _wanted(rule):
        raise values.BadInput(f"it compares with nothing. Give one of: {', '.join(COMPARISONS)}.")
    if rule.stage not in INSPECTION_STAGES:
        raise values.BadInput(f"it reads the node's facts, so its stage must be {' or '.join(INSPECTION_STAGES)}")


def expectation(rule: Rule) -> str:
    if "command" in rule.limits:
        return load.expectation(rule)
    terms = (f"{COMPARISONS[name].words} {shown(value)}".strip() for name, value in _wanted(rule).items())
    return f"{rule['query']}: {' and '.join(terms)}"


def _examine(facts: Inventory | Gpu, rule: Rule, subject: str = "") -> Finding:
    found, wanted = _queries().values_of(rule["query"], facts), _wanted(rule)
    wrong = [value for value in found if not all(COMPARISONS[name].holds(value, wanted[name]) for name in wanted)]
    distinct = list(dict.fromkeys(map(shown, wrong or found)))
    observed = ", ".join(distinct[:8]) + (", ..." if distinct[8:] else "")
    observed += f" ({len(wrong or found)} of {len(found)} values)" if found[1:] else ""
    status, mender = rule["severity"] if wrong else PASS, Mender(rule["mended_by"])
    return Finding(status, observed, expectation(rule), subject, rule["remedy"], mended_by=mender)


def judge(facts: Inventory, rule: Rule) -> list[Finding]:
    def against(address: str, gpu: Gpu) -> Iterator[Finding]:
        if (finding := _examine(gpu, rule, address)).status != PASS:
            yield finding

    try:
        return each_gpu(facts, rule, against, expectation(rule)) if rule["each_gpu"] else [_examine(facts, rule)]
    except NoEvidence as problem:
        unread = ", ".join(facts.get("unreadable") or ())
        raise NoEvidence(f"{problem} (unreadable: {unread})" if unread else str(problem), problem.remedy) from None


CHECKS = [
    Check(
        "site.*",
        "prerequisites",
        "A check of the site's own",
        judge,
        limits={
            "query": _query,
            **{name: values.optional(comparison.convert) for name, comparison in COMPARISONS.items()},
            "each_gpu": values.flag,
            "severity": values.one_of(FAIL, WARN, what="severity"),
            "remedy": values.text,
            "mended_by": values.one_of(Mender.VENDOR, Mender.SITE),
        },
        defaults={**dict.fromkeys(COMPARISONS), "each_gpu": False, "severity": FAIL, "mended_by": Mender.VENDOR},
        validate=_validate,
        instead={"command": load.SITE_TEST},
    )
]
