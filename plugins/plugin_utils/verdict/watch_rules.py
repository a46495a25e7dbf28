"""What the watch saw during a step is held to the limits of other checks. One that a step failed stays, like any."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..checks import logs
from ..checks.sensors import JUDGES
from ..model.checks import FAIL, Finding, Rule

WATCH_CHECKS = ("log.kernel", "log.driver", "gpu.pcie_errors", "gpu.pcie_link", "gpu.xgmi", *JUDGES)
Rules = Mapping[str, Rule]


def watch_limits(rules: Rules) -> Mapping[str, object]:
    limits = {**logs.DEFAULTS, **(rules["log.kernel"].limits if "log.kernel" in rules else {})}
    enabled = {
        check_id: rules[check_id].limits for check_id in WATCH_CHECKS if check_id in rules and rules[check_id].enabled
    }
    limits["max_retries"] = enabled.get("gpu.pcie_errors", {}).get("max_retries")
    limits["pcie_link"] = enabled.get("gpu.pcie_link")
    xgmi = enabled.get("gpu.xgmi", {})
    limits["xgmi_link"] = {"speed_gts": xgmi.get("min_rate_gbps"), "width": xgmi.get("width")}
    limits.update({check_id: enabled[check_id] for check_id in JUDGES if check_id in enabled})
    return {**limits, "allow": limits["allow"] + (rules["log.driver"]["allow"] if "log.driver" in rules else [])}


def further_faults(findings: Iterable[Finding], known: Iterable[Finding]) -> list[Finding]:
    failed = {(it.subject, it.code) for it in known if it.status == FAIL}
    return [it for it in findings if it.status == FAIL and it.lasts and (it.subject, it.code) not in failed]
