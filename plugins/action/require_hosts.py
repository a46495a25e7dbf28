# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import posixpath

from ansible import context

from ..plugin_utils.config.settings import NoStageSelected
from ..plugin_utils.model.values import BadInput
from ..plugin_utils.run.action import ControllerAction, Result

ACCEPT = ("accept.yml", "instinct.acceptance.accept")


class ActionModule(ControllerAction):
    _VALID_ARGS = frozenset(("hosts", "stage_tags"))

    def work(self) -> Result:
        try:
            if self._task.args.get("stage_tags"):
                self.stage_tags()
        except NoStageSelected:
            # Another playbook may have tags of its own. Ours alone would exit 0, having tested nothing.
            if all(posixpath.basename(playbook) in ACCEPT for playbook in context.CLIARGS["args"]):
                raise
            return {"skipped": True, "msg": "The tags select no acceptance stage."}
        pattern = self._task.args["hosts"]
        if not self.variables.matching(pattern, within_limit=True):
            raise BadInput(f"no host matches acceptance_hosts ({pattern}) and --limit; is the inventory (-i) right?")
        return {}
