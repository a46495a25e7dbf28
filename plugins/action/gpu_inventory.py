# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import ModuleAction, Result


class ActionModule(ModuleAction):
    RUN_OPTIONS = ("record",)

    def work(self) -> Result:
        return self.node().first_contact()
