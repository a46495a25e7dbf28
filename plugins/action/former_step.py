# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.model.checks import STAGES
from ..plugin_utils.model.values import known_name
from ..plugin_utils.run.action import COLLECTION, Result, RunAction

PLAN_EVERYTHING = [("test_plan", {"plan": stage}) for stage in STAGES]
STEPS: dict[str, list[tuple[str, Result]]] = {
    "require_hosts": [("require_hosts", {})],
    "begin": [("open_run", {}), *PLAN_EVERYTHING],
    "begin_without_record": [("open_run", {"record": False})],
    "wait": [("test_progress", {})],
    "show": [("test_progress", {})],
    "finish": [("close_run", {})],
    "report": [("judge_records", {})],
    "inspect": [("gpu_inventory", {"record": True})],
    "advance": [("test_plan", {"follow": "fabric"})],
    "status": [("test_plan", {"progress": True})],
    "cancel": [("test_plan", {"progress": True, "cancel": True})],
    "gate": [("node_verdict", {})],
    "take": [("slurm_drain", {"handover": "take"})],
    "hand_back": [("slurm_drain", {"handover": "hand_back"})],
    "plan": [("remedy_plan", {})],
    "read_back": [("remedy_verify", {})],
}


class ActionModule(RunAction):
    def work(self) -> Result:
        given, results = dict(self._task.args), []
        for name, args in STEPS[known_name(given.pop("step", None), STEPS, "step")]:
            self._task.args = {**given, **args}
            context = self._task, self._connection, self._play_context, self._loader, self._templar
            action = self._shared_loader_obj.action_loader.get(f"{COLLECTION}.{name}", *context)
            results.append(action.run(task_vars=self.task_vars))
            if results[-1].get("failed"):
                return dict(results[-1])
        return dict(results[0])
