"""Who must act on a rejected node: its vendor, or the site itself. Every view asks here."""

from __future__ import annotations

from collections import defaultdict

from ..model.checks import FAIL, PASS, Mender
from .document import NodeEntry, VerdictDocument

FOLDER = "vendor"
_STEPS = {
    Mender.PREPARE: "run the playbook prepare",
    Mender.REMEDIATE: "run the playbook remediate",
    Mender.SITE: "correct by hand what the remedies name",
}


def needs_the_vendor(node: NodeEntry) -> bool:
    return any(check["status"] == FAIL and check["mended_by"] == Mender.VENDOR for check in node["checks"])


def advice_for(node: NodeEntry) -> str:
    """Empty unless the node is rejected. A program that only a later stage needs is best installed now too."""
    failed = {check["mended_by"] for check in node["checks"] if check["status"] == FAIL}
    if not failed:
        return ""
    lacking = (check.get("mended_by") for check in node["checks"] if check["status"] != PASS and "waiver" not in check)
    menders = failed | ({Mender.PREPARE} & set(lacking))
    own = ", then ".join(step for mender, step in _STEPS.items() if mender in menders)
    if needs_the_vendor(node):
        return f"Send the fault report in {FOLDER}/ to the vendor." + (f" For the rest, {own}." if own else "")
    return (
        f"Only the image or the settings have failed, so there is no report for the vendor: {own}, then accept again."
    )


def advice(document: VerdictDocument) -> dict[str, list[str]]:
    """Hosts by what to do next."""
    hosts = defaultdict(list)
    for host, node in document["nodes"].items():
        if text := advice_for(node):
            hosts[text].append(host)
    return dict(sorted(hosts.items(), key=lambda pair: -len(pair[1])))
