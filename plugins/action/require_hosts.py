# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import posixpath

from ansible import context

from ..plugin_utils.config.settings import NoStageSelected
from ..plugin_utils.run.action import ControllerAction, Result
from ..plugin_utils.run.scope import Scope, with_gpus

ACCEPT = ("accept.yml", "instinct.acceptance.accept")


class ActionModule(ControllerAction):
    _VALID_ARGS = frozenset(("hosts", "stage_tags", "gpu_counts"))

    def work(self) -> Result:
        try:
            if self._task.args.get("stage_tags"):
                self.stage_tags()
        except NoStageSelected:
            # Another playbook may have tags of its own. Ours alone would exit 0, having tested nothing.
            if all(posixpath.basename(playbook) in ACCEPT for playbook in context.CLIARGS["args"]):
                raise
            return {"skipped": True, "msg": "The tags select no acceptance stage."}
        args, variables, warn = self._task.args, self.variables, self._display.warning
        if "gpu_counts" in args:
            return {"hosts": with_gpus(args["gpu_counts"], warn)}
        return Scope(variables, self.say, warn).find(args["hosts"] if "hosts" in args else variables.pattern_of_play())
