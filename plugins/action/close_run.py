# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..plugin_utils.run.action import SKIPPED, ControllerAction, Result
from ..plugin_utils.run.closing import close_run


class ActionModule(ControllerAction):
    def work(self) -> Result:
        if not self.session.fleet["hosts"]:
            return SKIPPED
        summary = close_run(self.session, self.variables, self.say)
        states = self.session.hosts()
        # Ansible registers a run_once result for all of the play's hosts, even for those that failed before this run.
        results = [states.get(host, {}).get("result") for host in self.task_vars["ansible_play_hosts_all"]]
        alike = all(result and result["passed"] and result == results[0] for result in results)
        return {
            "summary": summary,
            "copies_due": any("copies_due" in state for state in states.values()),
            # The hand-back to Slurm may yet fail some of them.
            "all_passed_alike": alike and not any(state["options"]["slurm"] for state in states.values()),
        }
