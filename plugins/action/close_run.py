# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import SKIPPED, ControllerAction, Result
from ..plugin_utils.run.closing import close_run


class ActionModule(ControllerAction):
    def work(self) -> Result:
        if not self.session.fleet["hosts"]:
            return SKIPPED
        summary = close_run(self.session, self.variables, self.say)
        return {"summary": summary, "copies_due": any("copies_due" in state for state in self.session.hosts().values())}
