# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils.tools.catalog import TOOLS
from ..plugin_utils.model.values import known_name
from ..plugin_utils.run.action import ModuleAction, Result
from ..plugin_utils.run.load import advance_load, read_status
from ..plugin_utils.run.opening import add_to_plans
from ..plugin_utils.run.waiting import advance_fabric, follow

FOLLOWED = {"node": advance_load, "fabric": advance_fabric}


class ActionModule(ModuleAction):
    RUN_OPTIONS = ("plan", "follow", "progress")

    def work(self) -> Result:
        args = self._task.args
        if args.get("plan"):
            add_to_plans(self.session, args["plan"], set(TOOLS) - set(args.get("other_than") or ()))
            return {}
        if args.get("progress"):
            return read_status(self.node(), cancel=bool(args.get("cancel")))
        return {"changed": follow(self.node(), FOLLOWED[known_name(args["follow"], FOLLOWED, "plan to follow")])}
