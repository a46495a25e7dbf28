# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import Result, RunAction
from ..plugin_utils.run.errors import ModuleFailed, Unreachable


class ActionModule(RunAction):
    def work(self) -> Result:
        try:
            return self.call_module("count_gpus", self._task.args, become=False)
        except (Unreachable, ModuleFailed):  # A remedy that needs the host will say what is wrong.
            return {"gpus": None}
