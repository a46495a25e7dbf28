# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import Result
from ..plugin_utils.run.record_action import RecordAction
from ..plugin_utils.run.signoff import sign_off, verify


class ActionModule(RecordAction):
    def work(self) -> Result:
        if self._task.args.get("verify"):
            return verify(self.signoff_options("allowed_signers"), self.say)
        return sign_off(self.signoff_options("key", "signer"), self.stored_fleet, self.say, self._task.check_mode)
