# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import ControllerAction, Result
from ..plugin_utils.run.remedy_review import shortfalls


class ActionModule(ControllerAction):
    _VALID_ARGS = frozenset(("results",))

    def work(self) -> Result:
        if found := "; ".join(shortfalls(self._task.args["results"])):
            return {"failed": True, "msg": f"The node did not come back right, so no other is rebooted: {found}"}
        return {}
