"""Runs the simulator's stand-in programs, and the product's job runner, inside the test's own process.

Starting Python costs far more than what either then does. Whatever must hang, crash or run beside the test still gets
a real process, as does a program that a test has replaced.
"""

import concurrent.futures
import contextlib
import functools
import importlib
import io
import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from ansible_collections.instinct.acceptance.plugins.module_utils.base.job_store import STATE_FOLDER, JobStore
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed, Machine, decode
from ansible_collections.instinct.acceptance.plugins.module_utils.base.processes import JOB_MARK
from ansible_collections.instinct.acceptance.plugins.module_utils.collect import reading, smi
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.host import BOOT_ID
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import control
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.runner import Runner
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.catalog import TOOLS
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric import measurements

from extensions.simulator import node as simulated_node
from extensions.simulator.node import CALL_LOG, Node
from extensions.simulator.subjects import amd_smi, mpi, pci

_LAUNCHER = re.compile(rb"^sys\.exit\(start\(root, '(\w+)', '([^']+)'\)\)$", re.M)
_PRINTS_A_FILE = re.compile(rb'#!/bin/sh\n(?:case [^\n`]* esac\n|file=\w+\n)?exec cat "[^"\n]+"\n')
_REQUIRED_PROGRAM = re.compile(r"\[ -x (\S+) \]")
_IN_THE_BACKGROUND = re.compile(r"set -m; (\(.*\)) & set \+m; trap '[^']*' EXIT")
# A rank's script still runs in bash, but asks this process to run its program. After `exec` it needs no answer.
_ASK = r"""exec 3>&1
ask() { local IFS=$'\37'; echo $'\1'"$*" >&3; }
call() { local code text; ask call "$@"; read -r code; IFS= read -r -d '' text; printf %s "$text"; return $code; }
exec() { ask exec "$@"; exit; }
timeout() { shift 2; call "$@"; }
sleep() { :; }
"""
_NO_NAMES = ("-i", os.devnull, "-O", "hwdb.disable=1")  # Looking them up is three quarters of lspci's time.
ONLY_READ = ("amd_smi", "kernel_log", "pci")
_real_run, _real_spawn, _real_launch = Machine.run, Machine.spawn, control.launch
_real_is_running, _real_cancel = JobStore.is_running, control.Jobs.cancel


def _scripted(node, *keys):
    return any(script.get(key) for script in node.knobs("loads").values() for key in keys)


def _may_wait(node):
    return _scripted(node, "hang", "wait_for", "seconds") or "hang" in node.knobs("programs").values()


def _must_be_real(node):
    """Whether something on this node would hold up or end the process that acts it out."""
    return _scripted(node, "hang", "wait_for", "seconds", "crash") or "hang" in node.knobs("programs").values()


def _lspci(node, argv):
    """The stand-in would replace this process with the real program."""
    completed = subprocess.run(pci.lspci_command(node, [*_NO_NAMES, *argv[1:]]), capture_output=True, text=True)
    print(completed.stdout, end="")
    return completed.returncode


def _stand_in(machine, name, arguments=()):
    """The function behind the program, if it can be called as one."""
    if not (program := machine.sysroot and not machine.replay and machine.which(name)):
        return None
    with open(machine.locate(program), "rb") as file:
        script = file.read(1024)
    if _PRINTS_A_FILE.fullmatch(script):
        return _printing(Path(machine.sysroot + _file_chosen_by(script, machine.realpath(program), tuple(arguments))))
    launcher = machine.exists("/sim/node.json") and _LAUNCHER.search(script)
    return _simulated(machine, launcher[1].decode(), launcher[2].decode(), arguments) if launcher else None


def _simulated(machine, subject, path, arguments):
    node = Node(machine.sysroot)
    if node.knobs("programs").get(Path(path).name):
        return None
    if subject not in ONLY_READ and _scripted(node, "hang", "wait_for", "seconds", "crash"):
        return None
    if subject == "mpi":
        hosts = filter(None, (mpi.peer(node, host) for host in re.findall(r"([\w.-]+):\d+", " ".join(arguments))))
        if any(map(_must_be_real, hosts)):
            return None
    programs = importlib.import_module(f"extensions.simulator.subjects.{subject}").PROGRAMS
    function = _lspci if subject == "pci" else programs[path]

    def call(arguments, stdout, stderr, env):
        argv = [Path(path).name, *arguments]
        node.append(CALL_LOG, json.dumps(argv))
        variables = mock.patch.dict(os.environ, env) if env else contextlib.nullcontext()
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr), variables:
            return int(function(Node(machine.sysroot), argv))

    return call


@functools.cache
def _file_chosen_by(script, program, arguments):
    """From the node's root. The script itself says which, once for all nodes."""
    argv = ["/bin/sh", "-c", script.replace(b"exec cat", b"printf %s"), program, *arguments]
    return subprocess.run(argv, capture_output=True, text=True).stdout


def _printing(answer):
    """A reading of a node calls dozens of stand-ins that only print a file."""

    def call(_arguments, stdout, _stderr, _env):
        stdout.write(decode(answer.read_bytes()))
        return 0

    return call if answer.is_file() else None


def _run(machine, argv, timeout_s=60, env=None, consume=None):
    if not (call := _stand_in(machine, argv[0], argv[1:])):
        return _real_run(machine, argv, timeout_s, env, consume)
    stdout, stderr = io.StringIO(), io.StringIO()
    exit_code = call(argv[1:], stdout, stderr, env)
    if consume:
        consume(stdout.getvalue().encode())
    return Completed(list(argv), exit_code, "" if consume else stdout.getvalue(), stderr.getvalue())


class _Ended:
    def __init__(self, returncode):
        self.returncode = returncode

    def poll(self):
        return self.returncode


def _spawn(machine, argv, stdout, stderr, env=None, cwd=None):
    if isinstance(stdout, int) or not (call := _stand_in(machine, argv[0], argv[1:])):
        return _real_spawn(machine, argv, stdout, stderr, env, cwd)
    output = io.StringIO()
    with contextlib.chdir(machine.locate(cwd or "/")):
        exit_code = call(argv[1:], output, output, env)
    stdout.write(output.getvalue().encode())
    return _Ended(exit_code)


def _run_rank(node, command, env):
    script, required = command[-1], _REQUIRED_PROGRAM.search(command[-1])
    if call := required and _stand_in(Machine(node.root), required[1].removeprefix(node.root)):
        # The stand-in's server only leaves a note for its client, so it need not run beside it.
        script = _ASK + _IN_THE_BACKGROUND.sub(r"\1", script).replace(f"$({required[1]} ", f"$(call {required[1]} ")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    exit_code = 0
    with subprocess.Popen(["bash", "-c", script], env=env, text=True, **pipes) as shell:
        for line in shell.stdout:
            if not line.startswith("\1"):
                print(line, end="")
                continue
            how, _program, *arguments = line[1:-1].split("\37")
            output = io.StringIO()
            status = call(arguments, output, output, env)
            if how == "exec":
                exit_code = status
                print(output.getvalue(), end="")
            else:
                print(status, output.getvalue(), sep="\n", end="\0", file=shell.stdin, flush=True)
    return exit_code or shell.returncode


class _OneAtATime(concurrent.futures.Executor):
    """Stand-ins share this process's streams and variables, so they cannot run in threads."""

    def __init__(self, _workers):
        pass

    def submit(self, function, *arguments):
        future = concurrent.futures.Future()
        future.set_result(function(*arguments))
        return future


_NO_THREADS = SimpleNamespace(futures=SimpleNamespace(ThreadPoolExecutor=_OneAtATime, wait=concurrent.futures.wait))
# Python's C encoder cannot indent, and the other takes a tenth of a whole run.
_NO_INDENT = SimpleNamespace(dumps=lambda value, indent=None: json.dumps(value), loads=json.loads)


class RunnerDied(BaseException):
    """Raised inside a load or a rest, it ends the job as a kill or a power cut would: with nothing more written."""


def rest(runner, seconds, watch):
    """Takes no time. A test puts in its place what is to happen in a rest, and may call `watch.look()`."""


_watching = {}
"""The boot in which each watch of a fabric job began. It passes for running until that is over, or it is cancelled."""


def _idle(context, _params):
    _watching[os.environ[JOB_MARK]] = context.machine.read_value(BOOT_ID)
    raise RunnerDied


def _is_running(store, job_id):
    return _watching.get(job_id, "") == store.machine.read_value(BOOT_ID) or _real_is_running(store, job_id)


def _cancel(jobs, job_id):
    return bool(_watching.pop(job_id, None)) or _real_cancel(jobs, job_id)


def _launch(store, job_id):
    root = Path(store.machine.sysroot)
    between_nodes = any(step["kind"] == "fabric" for step in store.plan(job_id)["steps"])
    nodes = map(Node, root.parent.iterdir() if between_nodes else [root] * (store.root == STATE_FOLDER))
    if (root / "run/systemd/system").exists() or any(map(_may_wait, nodes)):
        _real_launch(store, job_id)
        return
    runner = Runner(store, job_id)
    store.write(f"{runner.folder}/runner.json", {"pid": os.getpid()})
    with (
        mock.patch.dict(os.environ, {JOB_MARK: job_id}),
        mock.patch.object(Runner, "_rest", rest),
        mock.patch.dict(TOOLS, idle=replace(TOOLS["idle"], run=_idle)),
        contextlib.suppress(RunnerDied),
    ):
        runner.run()


@contextlib.contextmanager
def in_process():
    with (
        mock.patch.multiple(Machine, run=_run, spawn=_spawn),
        mock.patch.object(control, "launch", _launch),
        mock.patch.object(JobStore, "is_running", _is_running),
        mock.patch.object(control.Jobs, "cancel", _cancel),
        mock.patch.object(mpi, "run_rank", _run_rank),
        mock.patch.object(measurements, "concurrent", _NO_THREADS),
        mock.patch.object(reading, "concurrent", _NO_THREADS),
        mock.patch.object(smi, "IDLE_PAUSE_S", 0),
        mock.patch.object(amd_smi, "json", _NO_INDENT),
        mock.patch.object(simulated_node, "json", _NO_INDENT),
    ):
        yield


@contextlib.contextmanager
def real_processes():
    with (
        mock.patch.multiple(Machine, run=_real_run, spawn=_real_spawn),
        mock.patch.object(control, "launch", _real_launch),
        mock.patch.object(measurements, "concurrent", concurrent),
        mock.patch.object(reading, "concurrent", concurrent),
    ):
        yield
