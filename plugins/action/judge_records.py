# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import Result
from ..plugin_utils.run.closing import report
from ..plugin_utils.run.record_action import RecordAction
from ..plugin_utils.verdict.results import ACCEPTED


class ActionModule(RecordAction):
    def work(self) -> Result:
        stored = self.stored_fleet()
        summary = report(stored)
        if stored.common["gate"] and summary["verdict"] != ACCEPTED:
            return {"summary": summary, "failed": True, "msg": f"The fleet is {summary['verdict']}."}
        return {"summary": summary}
