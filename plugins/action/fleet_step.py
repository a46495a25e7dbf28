# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import getpass
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from ..module_utils.base.machine import Facts
from ..plugin_utils.config.settings import Tags
from ..plugin_utils.config.topic import with_topic_alone
from ..plugin_utils.model.text import plain
from ..plugin_utils.model.values import BadInput
from ..plugin_utils.run import fleet_steps
from ..plugin_utils.run.action import StepAction
from ..plugin_utils.run.host_variables import HostVariables
from ..plugin_utils.run.progress import describe

IN_STEP_STRATEGIES = ("linear", "debug", "mitogen_linear")
"""Those that finish a task on every host before the next, and obey `run_once`."""


class ActionModule(StepAction):
    _VALID_ARGS = frozenset(("step", "stage", "topic", "hosts"))
    _requires_connection = False

    @property
    def variables(self) -> HostVariables:
        return HostVariables(self._task, self._templar)

    @property
    def batch(self) -> list[str]:
        return [str(host) for host in self.task_vars["ansible_play_batch"]]

    def step_require_hosts(self) -> Facts:
        pattern = self._task.args["hosts"]
        if not self.variables.matching(pattern, within_limit=True):
            raise BadInput(f"no host matches acceptance_hosts ({pattern}) and --limit; is the inventory (-i) right?")
        return {}

    def _begin(self, controller_pid: int | None, tags: Tags) -> Facts:
        variables, stage = self.variables, self._task.args.get("stage")
        if (strategy := str(self._task.get_play().strategy)).rpartition(".")[2] not in IN_STEP_STRATEGIES:
            raise BadInput(f"the hosts share one record, so the play needs `strategy: linear`, not {strategy}")

        def given(host: str) -> Mapping[str, Any]:
            found = {**(variables(host) or {}), **({"acceptance_stages": [stage]} if stage else {})}
            topic = self._task.args.get("topic")
            return with_topic_alone(found, str(stage), str(topic)) if topic else found

        settings = fleet_steps.read_settings(self.batch, given, tags)
        about: Facts = {"check_mode": bool(self._task.check_mode), "user": getpass.getuser()}
        if pattern := self._task.args.get("hosts"):
            about["host_pattern"] = pattern
            about["inventory_hosts"] = variables.matching(pattern, within_limit=False)
        return fleet_steps.begin(self.session, settings, about, controller_pid)

    def step_begin(self) -> Facts:
        tags = Tags()
        if self._task.args.get("hosts"):  # In someone else's play, the tags are theirs.
            run, skip = (list(map(str, self.task_vars[name])) for name in ("ansible_run_tags", "ansible_skip_tags"))
            tags = Tags.from_command_line(run, skip, set(map(str, self._task.tags)) - {"always"})
        return self._begin(os.getppid(), tags)

    def step_begin_without_record(self) -> Facts:
        return self._begin(None, Tags())

    def step_wait(self) -> Facts:
        return fleet_steps.wait(self.session, set(self.batch), self.say)

    def step_show(self) -> Facts:
        self.say(plain(describe(fleet_steps.host_states(self.session, set(self.batch))), keep_lines=True))
        return {}

    def step_finish(self) -> Facts:
        return {"summary": fleet_steps.finish(self.session, self.variables, self.say)}

    def step_report(self) -> Facts:
        variables = self.variables
        # The group `all` may use what only real hosts have, such as inventory_dir. Each of those is read strictly.
        shared = variables("localhost", skip_unresolved=True) or {}
        del shared["acceptance_group"]
        first = variables(str(self.task_vars["inventory_hostname"])) or {}
        shared.update({name: first[name] for name in ("acceptance_dir", "acceptance_retired") if name in first})
        summary = fleet_steps.report(shared, variables, self.say, partial(variables.matching, within_limit=False))
        if summary.pop("gate") and summary["verdict"] != "accepted":
            return {"summary": summary, "failed": True, "msg": f"The fleet is {summary['verdict']}."}
        return {"summary": summary}
