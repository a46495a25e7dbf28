# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import SKIPPED, ControllerAction, Result


class ActionModule(ControllerAction):
    def work(self) -> Result:
        if self.excluded:
            return {**SKIPPED, "verdict": "excluded", "passed": False, "checks_not_passed": []}
        state = self.session.host(self.host)
        result = state["result"]
        if result["passed"] or not state["options"]["gate"]:
            return result
        message = ". ".join(filter(None, [f"{result['verdict']}: see the summary above", state["advice"]]))
        return {**result, "failed": True, "msg": message}
