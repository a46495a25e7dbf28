"""README.txt of a sign-off's archive: what is signed for, and how to check it without this collection."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from ..model.checks import ACCEPTABLE
from ..model.text import counted, host_list, not_real, plain
from ..records.frozen import FOLDER, SIGNATURES
from ..records.run import SEAL
from ..records.signatures import NAMESPACE
from ..verdict.results import ACCEPTED
from .document import VerdictDocument, WaiverState, hosts_by_verdict
from .in_service import LENIENCY, hosts_in_service
from .signoff import withdrawn
from .story import accepted_after_work, in_brief

PARTIES = {"buyer": "Buyer", "vendor": "Vendor", "order_number": "Order number"}
HOW_TO_CHECK = f"""
Open report.html. verdict.json is the same for programs, criteria.json holds the limits, waivers, repairs and order that
it was judged by, parts.csv the parts, and runs/ all the evidence.

To check this archive, get each signer's public key from the signer, not from here. Write a line for each into a file
allowed_signers: the name, then the public key. Put that file and the archive in an empty folder. There, with the
archive's name for ARCHIVE, run this as a script:

    set -e
    tar -xf ARCHIVE
    cd {FOLDER}
    for signature in {SIGNATURES}/*; do
        signer=${{signature#*/}}
        ssh-keygen -Y verify -n {NAMESPACE} -f ../allowed_signers -I "${{signer%.sig}}" -s "$signature" < {SEAL}
    done
    sha256sum --quiet --strict -c {SEAL}
    while read -r digest name; do echo "{FOLDER}/$name"; done < {SEAL} > ../listed
    tar -tf ../ARCHIVE --no-wildcards --anchored -X ../listed

The last command lists what the signatures do not cover. It must show only {SEAL} and the signatures themselves.
The playbook instinct.acceptance.verify does the same, and also judges the evidence again.
"""


def not_accepted(document: VerdictDocument, most: int) -> Iterator[str]:
    for verdict, hosts in hosts_by_verdict(document).items():
        if hosts and verdict != ACCEPTED:
            yield f"{verdict}: {host_list(hosts, most)}"
    for check in (it for it in document["cluster"]["checks"] if it["status"] not in ACCEPTABLE):
        yield plain(f"the cluster's {check['id']} ({check['status']}): {check['observed']}")


def parties(document: VerdictDocument) -> list[str]:
    signoff = dict(document.get("signoff", {}))
    return [plain(f"{title}: {signoff[name]}") for name, title in PARTIES.items() if signoff.get(name)]


def what_is_signed(document: VerdictDocument, most: int = sys.maxsize) -> Iterator[str]:
    """`most` limits each list of hosts."""
    signoff, accepted = document["signoff"], hosts_by_verdict(document)[ACCEPTED]
    yield from filter(None, [not_real(document)])
    yield from parties(document)
    yield plain(f"Judged {document['generated_at']} by instinct.acceptance {signoff['release']}")
    yield f"Signed for {counted(len(accepted), 'accepted node')}: {host_list(accepted, most)}"
    for host in accepted_after_work(document)[:most]:
        yield plain(f"{host} was accepted after {in_brief(document['nodes'][host]) or 'a re-test'}")
    if serving := hosts_in_service(document):
        yield f"{LENIENCY} ({host_list(serving, most)})"
    waivers = [it for it in document["waivers"] if it["state"] == WaiverState.APPLIED]
    yield f"Under {counted(len(waivers), 'waiver')} and {counted(len(document['overrides']), 'override')}"
    yield from (plain(f"Withdrawn: {text} ({host_list(hosts, most)})") for text, hosts in withdrawn(document).items())
    yield from (f"NOT signed for, {text}" for text in not_accepted(document, most))
    for how, hosts in (("retired", document["retired"]), ("excluded", document["excluded"])):
        yield from [f"NOT signed for, {how}: {host_list(hosts, most)}"] if hosts else []


def cover_sheet(document: VerdictDocument) -> bytes:
    return "\n".join(["Acceptance sign-off", "", *what_is_signed(document), HOW_TO_CHECK]).encode()
