"""The NICs' firmware, settings and cables."""

from __future__ import annotations

from ...model import values
from ...model.checks import Check, Mender
from ..nic import NICS
from . import cabling, firmware, qos, routing

LIMITS, DEFAULTS = {"required": values.flag}, {"required": False}

CHECKS = [
    Check(
        firmware.FIRMWARE,
        "prerequisites",
        "NICs of one model have the same firmware, within the node and across its group",
        firmware.within_node,
        {**LIMITS, "baseline": values.mapping_of(values.quoted)},
        {**DEFAULTS, "baseline": {}},
        compare=firmware.across_group,
    ),
    Check(
        qos.QOS,
        "fabric",
        "The traffic class in use is lossless and has congestion control, on every NIC alike",
        qos.judge,
        LIMITS,
        DEFAULTS,
        evidence=NICS,
        compare=qos.across_group,
        per_boot=True,
        mended_by=Mender.SITE,
    ),
    Check(
        "nic.routing",
        "fabric",
        "Each NIC has a route of its own, at full MTU",
        routing.judge,
        LIMITS,
        DEFAULTS,
        evidence=NICS,
        per_boot=True,
        mended_by=Mender.SITE,
    ),
    Check(
        cabling.CABLING, "fabric", "Each rail goes to its peers' switch", cabling.judge, LIMITS, DEFAULTS, evidence=NICS
    ),
]
