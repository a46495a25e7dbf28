"""What an operator may say about a finding: a waiver excuses it for a time, and a repair record asks for a re-test."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from ..model import values
from ..model.values import BadInput, known_name, text
from .profile import Profile, shipped_check_ids

ACCESS, RECORD_INTEGRITY = "node.access", "record.integrity"


class _Optional(TypedDict, total=False):
    finding: list[str]
    host: str


class Target(_Optional):
    """Names findings by their ids, or by their check and subject."""

    check: str
    """Empty where `finding` is given alone."""
    subject: str | None


class Waiver(Target):
    reason: str
    owner: str
    expires: str
    """The last day on which it applies, as YYYY-MM-DD."""


class Repair(Target):
    date: str
    ticket: str
    by: str
    action: str


def _subject(value: object) -> str:
    if value is None or not str(value).strip():
        raise BadInput("it is blank. Name the subject, or leave the key out to mean the whole check")
    return values.quoted(value)


def _finding_ids(value: object) -> list[str]:
    ids = [typed.lower() for typed in values.list_of(text, commas=True)(value)]
    if not ids or not all(re.fullmatch("f-[0-9a-f]{10}", typed) for typed in ids):
        raise BadInput(f"expected the ids of findings, such as f-3a9c01d2e4, got {', '.join(ids)[:80]!r}")
    return ids


def _past_date(value: object) -> str:
    # It is tomorrow already in some time zones.
    latest = (datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(days=1)).date().isoformat()
    if (date := values.date(value)) > latest:
        raise BadInput(f"{date} is in the future, by this controller's clock. Record a repair once it is done")
    return date


def _entries(keys: Mapping[str, values.Converter]) -> values.Converter:
    target = {"check": text, "subject": _subject, "finding": _finding_ids, "host": text}

    def entry(value: object) -> dict[str, object]:
        given = values.fields({**target, **keys}, required=keys)(value)
        if not given.keys() & {"check", "finding"}:
            raise BadInput("missing key: check, or finding")
        return {"check": "", "subject": None, **given}

    return values.list_of(entry)


WAIVERS = _entries({"reason": text, "owner": text, "expires": values.date})
REPAIRS = _entries({"date": _past_date, "ticket": text, "by": text, "action": text})


def with_known_checks(entries: Iterable[Mapping[str, Any]], profile: Profile) -> list[Any]:
    """An entry for a whole inventory may name a check that only another group's profile has."""

    def spelt(check: str) -> str:
        if check.lower() == ACCESS:
            raise BadInput(f"{ACCESS} cannot be waived: a node that cannot be examined is never accepted")
        if not check or check.lower().startswith("site."):
            return check.lower()
        return known_name(check, [*profile.rules, *shipped_check_ids(), RECORD_INTEGRITY], "check id")

    return [{**entry, "check": spelt(entry["check"])} for entry in entries]


def is_for_host(target: Target, host: str) -> bool:
    return target.get("host", host).lower() == host.lower()


def names_finding(target: Target, finding_id: str, check_id: str, subjects: Iterable[str]) -> bool:
    """All that the entry gives must fit."""
    wanted = (target["subject"] or "").lower()
    return (
        finding_id in target.get("finding", [finding_id])
        and target["check"] in ("", check_id)
        and (not wanted or any(subject.lower() in (wanted, f"0000:{wanted}") for subject in subjects))
    )


def decision_of(entry: Waiver | Repair) -> str:
    """What makes two entries the same one. Editing anything else, such as `expires`, makes it cover no more."""
    keys = ("check", "subject", "finding", "reason", "ticket", "date")
    return json.dumps({key: value for key, value in entry.items() if key in keys}, sort_keys=True)
