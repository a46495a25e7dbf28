# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.model.text import plain
from ..plugin_utils.run.action import ControllerAction, Result
from ..plugin_utils.run.progress import describe
from ..plugin_utils.run.waiting import end_round


class ActionModule(ControllerAction):
    def work(self) -> Result:
        if "run_id" in self.session.fleet:
            return end_round(self.session, set(self.batch), int(self.task_vars["ansible_forks"]), self.say)
        self.say(plain(describe(self.session.hosts(set(self.batch))), keep_lines=True))
        return {}
