# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.config.remedies import INPUTS, plan_for, plan_for_excluded
from ..plugin_utils.config.variables import PREFIX
from ..plugin_utils.model.values import within
from ..plugin_utils.run.action import ControllerAction, Result


class ActionModule(ControllerAction):
    def work(self) -> Result:
        if self.setting("exclude"):
            return plan_for_excluded(self.host)
        given = dict.fromkeys(str(name) for name in self.task_vars if str(name).startswith(PREFIX))
        for name in set(given) & {PREFIX + name for name in INPUTS}:
            given[name] = within(name, self.variable, name)
        return plan_for(self.host, given)
