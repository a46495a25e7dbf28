"""What the stand-in programs share: their start, their arguments, and scripted behaviour under load."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import sys
import time
from typing import Any

from .node import CALL_LOG, Node

LOAD_LOCK = "sim/load.lock"
LAUNCHER = """\
#!{interpreter}
# A stand-in from the instinct.acceptance simulator.
import os, sys
root = os.path.dirname(os.path.realpath(__file__))
while root != "/" and not os.path.exists(root + "/sim/node.json"):
    root = os.path.dirname(root)
sys.path.insert(0, os.path.join(root, "sim/lib"))
from simulator.standin import start
sys.exit(start(root, {subject!r}, {path!r}))
"""


def launcher(python: str, subject: str, path: str) -> str:
    fits_first_line = len(python) < 120 and len(python.split()) == 1
    interpreter = f"{python} -IS" if fits_first_line else "/usr/bin/env -S python3 -IS"
    return LAUNCHER.format(interpreter=interpreter, subject=subject, path=path)


def install(node: Node, subject: str, path: str) -> None:
    node.write(path, launcher(node.spec["python"], subject, path), 0o755)


def start(root: str, subject: str, path: str) -> int:
    node = Node(root)
    argv = [os.path.basename(path), *sys.argv[1:]]
    with contextlib.suppress(PermissionError):
        node.append(CALL_LOG, json.dumps(argv))
    trouble = node.knobs("programs").get(argv[0])
    if trouble == "hang":
        wait_for(node, "sim/never")
    elif trouble == "crash":
        crash()
    try:
        return int(importlib.import_module(f".subjects.{subject}", __package__).PROGRAMS[path](node, argv))
    except BrokenPipeError:
        os._exit(141)


def break_program(node: Node, name: str, how: str | None) -> None:
    """Make every call of a stand-in `hang` or `crash`. None mends it."""
    node.set_knobs("programs", **{name: how})


def crash() -> None:
    import resource
    import signal

    sys.stdout.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGSEGV)


def complain(message: str, exit_code: int = 1) -> int:
    print(message, file=sys.stderr)
    return exit_code


def option(argv: list[str], *names: str, default: str = "") -> str:
    """The last value given as `NAME VALUE` or `NAME=VALUE`."""
    value = default
    for word, following in zip(argv, [*argv[1:], ""]):
        name, equals, attached = word.partition("=")
        if name in names:
            value = attached if equals else following
    return value


def wait_for(node: Node, path: str) -> None:
    """Gives up when the node is deleted or after an hour, so that a forgotten program does not stay."""
    sys.stdout.flush()
    deadline = time.monotonic() + 3600
    while not node.exists(path):
        if time.monotonic() > deadline or not node.exists("sim/node.json"):
            sys.exit(1)
        time.sleep(0.1)


def script_load(node: Node, name: str, **script: object) -> None:
    """Set what happens while a recipe, a timed test or a program runs; the name `*` stands for all others.

    log       lines for the kernel log        plant     named faults that appear
    seconds   real time to take               wait_for  a path on the node that must appear before it goes on
    hang      never end                       crash     die of SIGSEGV
    outcome   a way to go wrong that the program knows, such as `fail`
    """
    node.set_knobs("loads", **{name: script})


def load_script(node: Node, name: str) -> dict[str, Any]:
    scripts = node.knobs("loads")
    return dict(scripts.get(name, scripts.get("*", {})))


def run_load(node: Node, name: str) -> None:
    """Act out a load's script. The GPUs look busy from now until this process ends, however it ends."""
    from .subjects.thermal import pass_time

    with contextlib.suppress(OSError):
        lock = open(node.path(LOAD_LOCK), "r+b", buffering=0)  # noqa: SIM115
        node.held_open.append(lock)
        lock.seek(os.getpid())
        os.lockf(lock.fileno(), os.F_TLOCK, 1)
        pass_time(node)
    act_out(node, name)


def act_out(node: Node, name: str) -> None:
    """The script alone, for a load that leaves the GPUs idle."""
    script = load_script(node, name)
    if script.get("log"):
        node.log(*script["log"])
    if script.get("plant"):
        from .catalogue import plant

        plant(node, *script["plant"])
    sys.stdout.flush()
    time.sleep(script.get("seconds", 0))
    if script.get("hang") or script.get("wait_for"):
        wait_for(node, script.get("wait_for", "sim/never"))
    if script.get("crash"):
        crash()


def under_load(node: Node) -> bool:
    with open(node.path(LOAD_LOCK), "rb") as lock:
        try:
            os.lockf(lock.fileno(), os.F_TEST, 0)
        except OSError:
            return True
    return False
