"""The playbooks signoff and verify."""

from __future__ import annotations

import contextlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict, cast

from ..config.signoff import PREFIX, SignoffOptions
from ..config.version import collection_version
from ..config.waivers_and_repairs import decision_of, is_for_host
from ..model.checks import ACCEPTABLE
from ..model.text import host_list, plain
from ..model.values import BadInput, within
from ..records import frozen
from ..records.archive import SEALS, Archive
from ..records.run import FORMAT, SEAL, SignedOff
from ..records.signatures import Signature, check_signatures, sign
from ..reports.cover_sheet import PARTIES, cover_sheet, not_accepted, what_is_signed
from ..reports.document import VerdictDocument, checks_by_host
from ..reports.in_service import hosts_in_service
from ..reports.publish import publish
from ..reports.signoff import named_by, withdrawn
from ..reports.verdict import verdict_document
from ..verdict.fleet import Fleet
from ..verdict.results import ACCEPTED
from ..verdict.signed_waivers import trouble_of
from ..verdict.terms import Terms
from .closing import Say, StoredFleet

CRITERIA = "criteria.json"
MOST_SHOWN = 24


class Signed(TypedDict):
    """What the playbooks' tasks return."""

    changed: bool
    verdict: str
    simulated: bool
    accepted: list[str]
    signers: list[str]


@contextlib.contextmanager
def _workspace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="signoff-") as folder:
        yield Path(folder)


def _refuse(archive: Path, problems: list[str]) -> None:
    if problems:
        more = [f"and {len(problems) - MOST_SHOWN} more"] if problems[MOST_SHOWN:] else []
        raise BadInput(f"{archive} does not hold up: " + "; ".join(map(plain, problems[:MOST_SHOWN] + more)))


def _freeze(stored: StoredFleet, folder: Path, options: SignoffOptions) -> tuple[VerdictDocument, SignedOff]:
    """The copy is what is judged, by the criteria as they read back, so `verify` starts from the very same."""
    stored.archive.quiet_days.forget()
    with stored.locked() as terms:
        if running := [run.id for run in stored.archive.runs() if not run.sealed]:
            raise BadInput(f"the run {running[0]} has not ended; sign off when it has")
        for run in stored.archive.runs():
            shutil.copytree(run.folder, folder / "runs" / run.id, ignore=shutil.ignore_patterns(".*", "Thumbs.db"))
        shutil.copy(stored.archive.folder / SEALS, folder)
    (folder / CRITERIA).write_text(json.dumps({"format": FORMAT, **terms.stored()}, indent=1))
    fleet = _stored_terms(folder).judge(Archive(folder))
    document = verdict_document(fleet)
    if document["verdict"] != ACCEPTED and not (options.accepted_only and document["counts"][ACCEPTED]):
        way_out = f" To sign for the accepted nodes alone, set {PREFIX}accepted_only=true." * bool(
            document["counts"][ACCEPTED]
        )
        rest = "; ".join(not_accepted(document, MOST_SHOWN))
        raise BadInput(f"The fleet is {document['verdict']}, so nothing was signed ({rest}).{way_out}")
    document["signoff"] = {
        "buyer": options.buyer,
        "vendor": options.vendor,
        "order_number": options.order_number,
        "release": collection_version(),
    }
    publish(folder, fleet, document)
    (folder / "README.txt").write_bytes(cover_sheet(document))
    frozen.list_contents(folder)
    _refuse(options.file, list(frozen.changes(folder)))
    return document, _for_the_record(fleet, document, options)


def _stored_terms(folder: Path) -> Terms:
    stored = json.loads((folder / CRITERIA).read_bytes())
    if stored["format"] != FORMAT:
        raise BadInput(f"{CRITERIA} is in format {stored['format']}; upgrade the collection to read it")
    return Terms.read(stored)


def _caveats(document: VerdictDocument) -> list[str]:
    """Whoever froze the archive must not have hidden these from the next to sign."""
    return [
        *(["the evidence is simulated"] if document["simulated"] else []),
        *(f"{named_by(it)} is waived: {it['reason']}" for it in document["waivers"]),
        *(f"{it['check']} {it['limit']} is overridden with {it['value']}" for it in document["overrides"]),
        *(f"{host} was judged in service" for host in hosts_in_service(document)),
        *(f"withdrawn: {text}" for text in withdrawn(document)),
        *(f"{host} is left out" for host in (*document["retired"], *document["excluded"])),
    ]


def _differences(then: VerdictDocument, now: VerdictDocument) -> Iterator[str]:
    checks = dict(checks_by_host(now))

    def changed(what: str, old: object, new: object, host: str) -> Iterator[str]:
        because = ", ".join(dict.fromkeys(it["id"] for it in checks.get(host, []) if it["status"] not in ACCEPTABLE))
        if old != new:
            yield f"{what} was signed as {old}, and is judged {new} now" + (f" ({because})" if because else "")

    for host in {**then["nodes"], **now["nodes"]}:
        old, new = (it["nodes"][host]["verdict"] if host in it["nodes"] else "absent" for it in (then, now))
        yield from changed(host, old, new, host)
    yield from changed("the fleet", then["verdict"], now["verdict"], next(reversed(checks)))
    said = _caveats(then)
    yield from (f"verdict.json does not say: {it}" for it in _caveats(now) if it not in said)


def _examine(folder: Path, options: SignoffOptions) -> tuple[VerdictDocument, list[Signature]]:
    """Nothing is parsed until the signatures and the digests hold."""
    within(str(options.file), lambda archive: frozen.unpack(archive, folder), options.file)
    signatures, problems = check_signatures(folder, options.allowed_signers) if (folder / SEAL).is_file() else ([], [])
    _refuse(options.file, [*frozen.changes(folder), *problems])
    try:
        signed: VerdictDocument = json.loads((folder / "verdict.json").read_bytes())
        problems = list(_differences(signed, verdict_document(_stored_terms(folder).judge(Archive(folder)))))
        has = dict(signed["signoff"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise BadInput(f"{options.file} is signed, but is no sign-off that this release can read: {error!r}") from None
    for name in (name for name in PARTIES if getattr(options, name) not in ("", has[name])):
        problems.append(f"it is for the {PARTIES[name].lower()} '{has[name]}', not '{getattr(options, name)}'")
    _refuse(options.file, problems)
    return signed, signatures


def _tell(say: Say, headline: str, document: VerdictDocument, signatures: list[Signature], changed: bool) -> Signed:
    signers = (plain(f"Signed by {it.signer}, key {it.key}") for it in signatures)
    say("\n".join(["", headline, *what_is_signed(document, MOST_SHOWN), *signers]))
    return {
        "changed": changed,
        "verdict": str(document["verdict"]),
        "simulated": document["simulated"],
        "accepted": [host for host, node in document["nodes"].items() if node["verdict"] == ACCEPTED],
        "signers": [it.signer for it in signatures],
    }


def _for_the_record(fleet: Fleet, document: VerdictDocument, options: SignoffOptions) -> SignedOff:
    """Runs in service compare each node with this."""
    signoff = SignedOff(file=options.file.name, signer=options.signer, waivers={}, excused={})
    of_cluster = [(decision_of(it["waiver"]), it) for it in document["cluster"]["checks"] if "waiver" in it]
    for host, node in document["nodes"].items():
        if node["verdict"] == ACCEPTED:
            # The cluster's waiver stays with the hosts that gave it. On another it would excuse that node's findings.
            given = {decision_of(it) for it in fleet.nodes[host].settings.waivers if is_for_host(it, host)}
            waived = [it for it in node["checks"] if "waiver" in it]
            waived += [it for decision, it in of_cluster if decision in given]
            signoff["waivers"][host] = list({decision_of(it["waiver"]): it["waiver"] for it in waived}.values())
            signoff["excused"][host] = sorted(set(map(trouble_of, waived)))
    return signoff


def sign_off(options: SignoffOptions, stored: Callable[[], StoredFleet], say: Say, check_mode: bool = False) -> Signed:
    """Freezes the record, unless the archive exists. Then signs."""
    if not options.file.parent.is_dir() or options.file.is_dir():
        raise BadInput(f"{PREFIX}file: {options.file} must name a file in a folder that exists")
    with _workspace() as folder:
        exists = options.file.exists()
        record = None if exists else stored()
        if record:
            (document, signoff), signatures = _freeze(record, folder, options), list[Signature]()
        else:
            document, signatures = _examine(folder, options)
        if check_mode:
            return _tell(say, f"Would sign {options.file} as {options.signer}.", document, signatures, True)
        own = sign(folder, cast(Path, options.key), options.signer)
        if own in signatures:
            headline = f"{options.file} already has this signature. To freeze today's record, name another file."
            return _tell(say, headline, document, signatures, False)
        for other in (it for it in signatures if own.signer == it.signer or own.key == it.key):
            raise BadInput(f"{other.signer} has signed with the key {other.key}; each party needs its own name and key")
        frozen.pack(folder, options.file)
        if record:
            record.archive.add_signoff(signoff, (folder / "verdict.json").read_bytes())
    headline = (
        f"Added a signature to {options.file}, which stays as it was frozen." if exists else f"Wrote {options.file}."
    )
    if exists and not options.allowed_signers:
        headline += f" Whose the earlier keys are was not checked, since {PREFIX}allowed_signers is not set."
    return _tell(say, headline, document, [*signatures, own], True)


def verify(options: SignoffOptions, say: Say) -> Signed:
    if not options.file.is_file():
        raise BadInput(f"{PREFIX}file: {options.file} is not a file")
    with _workspace() as folder:
        document, signatures = _examine(folder, options)
    if lacking := set(options.expected_signers) - {it.signer for it in signatures}:
        _refuse(options.file, [f"it lacks the signature of {host_list(lacking)}"])
    headline = f"VERIFIED: {options.file} is intact, and its evidence gives the same verdict: {document['verdict']}."
    return _tell(say, headline, document, signatures, False)
