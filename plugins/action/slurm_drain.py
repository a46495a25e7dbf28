# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.model.values import known_name
from ..plugin_utils.run.action import ModuleAction, Result
from ..plugin_utils.run.slurm import Handover


class ActionModule(ModuleAction):
    RUN_OPTIONS = ("handover",)

    def work(self) -> Result:
        handover = Handover(self.session, self.call_module, self.say)
        direction = known_name(self._task.args["handover"], ("take", "hand_back"), "handover")
        return handover.take() if direction == "take" else handover.hand_back()
