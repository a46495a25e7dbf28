# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from pathlib import Path

from ..module_utils.base.machine import Facts
from ..plugin_utils.run.action import StepAction
from ..plugin_utils.run.capture import capture
from ..plugin_utils.run.host_variables import resolve
from ..plugin_utils.run.load import Load, look


class ActionModule(StepAction):
    _VALID_ARGS = frozenset(("step", "dest"))

    def step_inspect(self) -> Facts:
        return self.visit().begin(lambda: resolve(self.task_vars.get("acceptance_bmc"), self._templar))

    def step_advance(self) -> Facts:
        return Load(self.visit()).advance()

    def step_status(self) -> Facts:
        return look(self.visit(), cancel=False)

    def step_cancel(self) -> Facts:
        return look(self.visit(), cancel=True)

    def step_capture(self) -> Facts:
        names = [resolve(self.task_vars.get(name), self._templar) for name in ("inventory_hostname", "ansible_host")]
        return capture(self.visit(), Path(self._task.args["dest"]), [str(name) for name in names if name])

    def step_gate(self) -> Facts:
        state = self.session.host(str(self.task_vars["inventory_hostname"]))
        outcome = state["outcome"]
        if outcome["passed"] or not state["gate"]:
            return dict(outcome)
        return {**outcome, "failed": True, "msg": f"{outcome['verdict']}: see the summary above"}
