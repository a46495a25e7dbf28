# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import getpass
import os
from collections.abc import Mapping
from functools import partial

from ..plugin_utils.config.settings import Tags
from ..plugin_utils.config.topic import with_topic_alone
from ..plugin_utils.config.training import training_warnings
from ..plugin_utils.model.values import BadInput
from ..plugin_utils.records.run import RunDetails
from ..plugin_utils.run.action import ControllerAction, Result
from ..plugin_utils.run.opening import open_run, read_settings

IN_STEP_STRATEGIES = ("linear", "debug", "mitogen_linear")
"""Those that finish a task on every host before the next, and obey `run_once`."""


class ActionModule(ControllerAction):
    _VALID_ARGS = frozenset(("stage", "topic", "hosts", "record"))

    def work(self) -> Result:
        args, variables = self._task.args, self.variables
        if (strategy := str(self._task.get_play().strategy)).rpartition(".")[2] not in IN_STEP_STRATEGIES:
            raise BadInput(f"the hosts share one record, so the play needs `strategy: linear`, not {strategy}")

        def given(host: str) -> Mapping[str, object]:
            found = {**(variables(host) or {}), **({"acceptance_stages": [args["stage"]]} if "stage" in args else {})}
            return with_topic_alone(found, str(args["stage"]), str(args["topic"])) if "topic" in args else found

        details: RunDetails = {"check_mode": bool(self._task.check_mode), "user": getpass.getuser()}
        tags = Tags()
        if pattern := args.get("hosts"):  # Otherwise this is someone else's play, and the tags are theirs.
            details["host_pattern"], tags = pattern, self.stage_tags()
            details["inventory_hosts"] = variables.fleet(pattern)
        controller_pid = os.getppid() if args.get("record", True) else None
        excluded = [host for host in self.batch if variables.is_excluded(host)]
        nodes = [host for host in self.batch if not variables.is_excluded(host)]
        delivery = partial(variables.delivery, pattern or self._task.get_play().hosts)
        settings = read_settings(nodes, given, tags)
        for warning in training_warnings(settings):
            self._display.warning(warning)
        opened = open_run(self.session, settings, details, controller_pid, excluded, delivery)
        return {**opened, "first_node": next(iter(nodes), self.host)}
