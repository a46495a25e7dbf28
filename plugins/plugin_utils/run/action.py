"""What our action plugins share. Only this package and the plugins themselves know Ansible."""

from __future__ import annotations

import gc
import sys
from collections.abc import Mapping
from pathlib import Path

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils.base.machine import Facts
from ..checks.catalog import all_checks
from ..config.profile import STAGE
from ..config.settings import Tags
from ..config.variables import PREFIX, VARIABLES, read_variables
from ..model.values import BadInput, within
from ..records.archive import RunClosed
from .errors import BecomeFailed, ModuleFailed, Unreachable
from .host_variables import HostVariables, resolve
from .node import NodeRun
from .opening import add_to_plans
from .session import Session

Result = Mapping[str, object]
COLLECTION = "instinct.acceptance"
_ANSIBLE_KEYS = ("invocation", "changed", "failed", "warnings", "deprecations", "ansible_facts")
_BECOME_WORDS = ("sudo", "become", "privilege escalation", "su: ", "doas")
# What Ansible says when a connection that it kept open has stopped answering.
_SILENT_LINK = "waiting for privilege escalation prompt"
SKIPPED: Result = {"skipped": True, "msg": "Left out by acceptance_exclude."}

# Ansible imports an action plugin before it forks a worker for each host, and it keeps no bytecode of a collection.
all_checks()
gc.freeze()  # Or each worker's collector walks, and so copies, all of that.


class Excluded(Exception):
    """Skips a host's task. Someone else's play has such hosts, and must go on for them."""


class RunAction(ActionBase):
    """A task of a run. `work` may raise BadInput, which fails the task with its message."""

    TRANSFERS_FILES = False
    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: Facts | None = None) -> Facts:
        super().run(tmp, task_vars)
        self.task_vars = task_vars or {}
        # Ansible makes this folder anew for each invocation, shares it with its workers and removes it at exit.
        self.session = Session(Path(constants.DEFAULT_LOCAL_TMP) / COLLECTION)
        try:
            return {"changed": False, **self.work()}
        except Excluded:
            return {"changed": False, **SKIPPED}
        except (BadInput, RunClosed) as problem:
            return {"failed": True, "msg": str(problem)}
        except OSError as error:
            return {"failed": True, "msg": f"on the controller: {error}"}

    def work(self) -> Result:
        raise NotImplementedError

    def say(self, text: str) -> None:
        self._display.display(text)

    @property
    def host(self) -> str:
        return str(self.task_vars["inventory_hostname"])

    @property
    def batch(self) -> list[str]:
        return [str(host) for host in self.task_vars["ansible_play_batch"]]

    @property
    def variables(self) -> HostVariables:
        play_hosts = [str(host) for host in self.task_vars["ansible_play_hosts_all"]]
        return HostVariables(self._task, self._templar, self.batch, play_hosts)

    def variable(self, name: str) -> object:
        return resolve(self.task_vars.get(name), self._templar)

    def setting(self, name: str) -> object:
        """This host's clean value of one `acceptance_*` variable, named without the prefix."""
        given = {PREFIX + name: within(PREFIX + name, self.variable, PREFIX + name)}
        return read_variables({name: VARIABLES[name]}, given)[name]

    @property
    def excluded(self) -> bool:
        """As it was when the run was opened."""
        return self.host in self.session.fleet.get("excluded", [])

    def node(self) -> NodeRun:
        if self.excluded:
            raise Excluded
        return NodeRun(self.session, self.host, self.call_module, lambda: self.variable("acceptance_bmc"))

    def stage_tags(self) -> Tags:
        run, skip = (list(map(str, self.task_vars[name])) for name in ("ansible_run_tags", "ansible_skip_tags"))
        return Tags.from_command_line(run, skip, set(map(str, self._task.get_play().tags)))

    def call_module(self, module: str, arguments: Mapping[str, object], become: bool = True) -> Facts:
        """A failure is raised, not returned, so that the host stays in the play and in the verdict."""
        variables, escalation = self.task_vars, self._connection.become
        if self._connection.transport.endswith("local") and "ansible_python_interpreter" not in variables:
            variables = {**variables, "ansible_python_interpreter": sys.executable}
        self._notice_dead_links()
        if not become:
            self._connection.become = None
        try:
            result = self._execute_module(f"{COLLECTION}.{module}", dict(arguments), task_vars=variables)
        except AnsibleError as error:
            raise _from_error(error, escalated=bool(escalation and become)) from error
        finally:
            self._connection.become = escalation
            self._forget_remote_folder()
        if result.get("failed"):
            raise _from_result(result, escalated=bool(escalation and become))
        return {
            key: value for key, value in result.items() if key not in _ANSIBLE_KEYS and not key.startswith("_ansible")
        }

    def _notice_dead_links(self) -> None:
        """If a link dies during a call, ssh waits for hours, and the whole play with it."""
        if self._connection.transport != "ssh":
            return
        given = self._connection.get_option("ssh_common_args") or ""
        if "serveraliveinterval" not in given.lower():
            interval_s = self._connection.get_option("timeout")
            self._connection.set_option("ssh_common_args", f"{given} -o ServerAliveInterval={interval_s}")

    def _forget_remote_folder(self) -> None:
        try:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        except AnsibleError:
            self._connection._shell.tmpdir = None


class ControllerAction(RunAction):
    """One that contacts no node."""

    _requires_connection = False


class ModuleAction(RunAction):
    """For a module that also works alone. It is run as it is, unless the task has one of `RUN_OPTIONS`."""

    RUN_OPTIONS: tuple[str, ...] = ()
    _supports_async = True

    def run(self, tmp: None = None, task_vars: Facts | None = None) -> Facts:
        if any(self._task.args.get(name) for name in self.RUN_OPTIONS):
            return super().run(tmp, task_vars)
        # The same as Ansible's `normal` action.
        ActionBase.run(self, tmp, task_vars)
        detached = self._task.async_val and not self._connection.has_native_async
        try:
            return dict(self._execute_module(module_args=self.module_args(), task_vars=task_vars, wrap_async=detached))
        finally:
            if not detached:
                self._remove_tmp_path(self._connection._shell.tmpdir)

    def module_args(self) -> dict[str, object]:
        return dict(self._task.args)


class LoadToolAction(ModuleAction):
    RUN_OPTIONS = ("plan",)
    TOOL: str

    def work(self) -> Result:
        add_to_plans(self.session, within("plan", STAGE, self._task.args["plan"]), [self.TOOL])
        return {}


def _from_error(error: AnsibleError, escalated: bool) -> Exception:
    problem = str(error)
    if _SILENT_LINK in problem:
        return Unreachable(problem)
    if escalated and _about_become(problem):
        return BecomeFailed(problem)
    return Unreachable(problem) if isinstance(error, AnsibleConnectionFailure) else ModuleFailed(problem)


def _from_result(result: Mapping[str, object], escalated: bool) -> Exception:
    output = _last_words(result)
    if escalated and _about_become(output):
        return BecomeFailed(output)
    crash = getattr(result.get("exception"), "event", None)  # From ansible-core 2.19 on, it has no `msg`.
    reason = output or str(result.get("msg") or getattr(crash, "msg", "no reason was given"))
    return ModuleFailed(reason, str(result.get("error_code", "")))


def _about_become(text: str) -> bool:
    return any(word in text.lower() for word in _BECOME_WORDS)


def _last_words(result: Mapping[str, object]) -> str:
    """Of a module that could not even start."""
    lines = f"{result.get('module_stdout', '')}\n{result.get('module_stderr', '')}".splitlines()
    return " ".join([line.strip() for line in lines if line.strip() and "onnection to " not in line][-2:])[:400]
