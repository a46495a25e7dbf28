"""`fabric.mesh`: what the pings of one pair of nodes show."""

from __future__ import annotations

from ....module_utils.tools.fabric.measurements import Measurement
from ....module_utils.tools.outcome import Outcome
from ...model.checks import FAIL, NOT_RUN, PASS, UNKNOWN, Finding, Reason, Rule
from ..evidence import not_verified
from ..host_parts import unless_required

MESH = "fabric.mesh"
EXPECTED = "every NIC answers its peers at full MTU"
RUN_AGAIN = "Run the fabric stage with another healthy node."
NOT_REACHED = Finding(NOT_RUN, "not run yet", EXPECTED, remedy=RUN_AGAIN, code=Reason.NOT_RUN_YET)


def never_probed(rule: Rule) -> Finding:
    remedy = "The next fabric job does it. To start one for this alone, set the check's limit `required`."
    return NOT_REACHED if rule["required"] else not_verified("the NICs have not pinged their peers", remedy)


def mesh_findings(measurement: Measurement, rule: Rule) -> list[Finding]:
    """A finding for each probe that failed, with the probe's number as its subject."""
    if reason := measurement.get("not_probed"):
        remedy = "It takes iputils' ping and an IP address on each backend NIC, on two nodes or more."
        return [unless_required(rule, f"the NICs have not pinged their peers: {reason}", remedy)]
    rails, remedy = measurement.get("rails", []), "Run that ping by hand."
    findings = [
        Finding(FAIL if it["broken"] else UNKNOWN, it["problem"], EXPECTED, str(it["rail"]), it["remedy"] or remedy)
        for it in rails
        if it["problem"]
    ]
    if not findings and (measurement["outcome"] != Outcome.PASSED or not rails):
        return [Finding(UNKNOWN, "; ".join(measurement["problems"]) or "no probe ran", EXPECTED, remedy=RUN_AGAIN)]
    return findings or [Finding(PASS, f"{len(rails)} probes were answered", EXPECTED)]
