# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from pathlib import Path

from ..plugin_utils.run.action import ModuleAction, Result
from ..plugin_utils.run.capture import capture


class ActionModule(ModuleAction):
    RUN_OPTIONS = ("dest",)

    def work(self) -> Result:
        names = [str(name) for name in (self.host, self.variable("ansible_host")) if name]
        return capture(self.node(), Path(self._task.args["dest"]), names)
