# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import ModuleAction, Result
from ..plugin_utils.run.waiting import read_nics


class ActionModule(ModuleAction):
    RUN_OPTIONS = ("record",)

    def work(self) -> Result:
        read_nics(self.node())
        return {}
