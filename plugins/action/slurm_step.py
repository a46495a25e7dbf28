# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils.base.machine import Facts
from ..plugin_utils.run.action import StepAction
from ..plugin_utils.run.slurm import Handover


class ActionModule(StepAction):
    _VALID_ARGS = frozenset(("step",))

    def _handover(self) -> Handover:
        return Handover(self.session, self.call_module, self.say)

    def step_take(self) -> Facts:
        return self._handover().take()

    def step_hand_back(self) -> Facts:
        return self._handover().hand_back()
