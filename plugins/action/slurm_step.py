# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.adapter.base import StepAction
from ..plugin_utils.checks.model import Facts
from ..plugin_utils.sequence.slurm import Handover


class ActionModule(StepAction):
    _VALID_ARGS = frozenset(("step",))

    def _handover(self) -> Handover:
        return Handover(self.session, self.call_module, self.say)

    def step_take(self) -> Facts:
        return self._handover().take()

    def step_hand_back(self) -> Facts:
        return self._handover().hand_back()
