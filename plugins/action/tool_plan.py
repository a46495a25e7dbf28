# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.model.values import within
from ..plugin_utils.run.action import ControllerAction, Result
from ..plugin_utils.run.preparation import SOURCES, Preparation


class ActionModule(ControllerAction):
    _VALID_ARGS = frozenset(("step", "state", "status", "build_ids", "refused", "problems"))

    def work(self) -> Result:
        if self.setting("exclude"):
            return {"excluded": True}
        args = self._task.args
        given = {**(self.variables(self.host) or {}), SOURCES: within(SOURCES, self.variable, SOURCES)}
        preparation = Preparation(self.host, given, self.session.folder.with_name("instinct.acceptance-tools"))
        if args["step"] == "begin":
            return {"excluded": False, **preparation.begin(removing=args.get("state") == "absent")}
        if args["step"] == "announce":
            preparation.announce(args["status"])
            return {}
        if args["step"] == "plan":
            return preparation.plan(args["status"])
        if args["step"] == "keep":
            preparation.keep(args["build_ids"])
            return {}
        return preparation.conclude(args["status"], args["refused"], args["problems"], self._display.warning)
