# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils.base.machine import Facts
from ..plugin_utils.config.remedies import INPUTS, plan_for
from ..plugin_utils.config.variables import PREFIX
from ..plugin_utils.model.values import within
from ..plugin_utils.run.action import StepAction
from ..plugin_utils.run.host_variables import resolve
from ..plugin_utils.run.remedy_review import shortfalls


class ActionModule(StepAction):
    _VALID_ARGS = frozenset(("step", "results"))
    _requires_connection = False

    def step_plan(self) -> Facts:
        given = dict.fromkeys(str(name) for name in self.task_vars if str(name).startswith(PREFIX))
        for name in set(given) & {PREFIX + name for name in INPUTS}:
            given[name] = within(name, lambda value: resolve(value, self._templar), self.task_vars[name])
        return plan_for(str(self.task_vars["inventory_hostname"]), given)

    def step_read_back(self) -> Facts:
        if found := shortfalls(self._task.args["results"]):
            return {
                "failed": True,
                "msg": f"The node did not come back right, so no other is rebooted: {'; '.join(found)}",
            }
        return {}
