# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import ControllerAction, Result
from ..plugin_utils.run.closing import report
from ..plugin_utils.verdict.results import ACCEPTED

FLEET_WIDE = ("acceptance_dir", "acceptance_retired", "acceptance_order")


class ActionModule(ControllerAction):
    def work(self) -> Result:
        variables = self.variables
        # The group `all` may use what only real hosts have, such as inventory_dir. Each of those is read strictly.
        shared = dict(variables("localhost", skip_unresolved=True) or {})
        del shared["acceptance_group"]
        first = variables(next((host for host in self.batch if not variables.is_excluded(host)), self.host)) or {}
        shared.update({name: first[name] for name in FLEET_WIDE if name in first})
        summary, gate = report(shared, variables, self.say, variables.fleet, variables.delivery)
        if gate and summary["verdict"] != ACCEPTED:
            return {"summary": summary, "failed": True, "msg": f"The fleet is {summary['verdict']}."}
        return {"summary": summary}
