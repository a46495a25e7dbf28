"""Waiting for the nodes, in rounds.

Ansible prints a line for every host in every task, so a round lasts until there is news: each host's task keeps polling
its node, and all of them return once any node has moved on. Between two rounds, one task prints what changed.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection
from typing import TypedDict

from ..model.text import plain
from ..records.kinds import CONTACT
from .errors import ModuleFailed, Unreachable
from .fabric import FabricStage, coordinate, fabric_stage_is_due
from .load import advance_load
from .node import NodeRun
from .progress import activities, describe
from .session import HostState, Session

FIRST_PAUSE_S, TICK_S, LONGEST_ROUND_S = 2, 0.25, 3600
LAST_PAUSE_S = 10
# Ansible can only repeat tasks by nesting includes, and nesting is limited, so later levels hold more rounds.
ROUNDS_PER_EXTRA_ROUND = 12


class Progress(TypedDict):
    rounds: int
    """How many rounds to queue next."""
    left_running: bool
    """The run does not wait, and some node is not done."""


def advance_fabric(node: NodeRun) -> bool:
    """The fabric stage begins for a node once its own tests are over."""
    started = advance_load(node)
    return FabricStage(node).advance() if fabric_stage_is_due(node) else started


def read_nics(node: NodeRun) -> None:
    """The first step of the fabric stage, and in check mode its only one."""
    if not node.session.fleet["check_mode"]:
        poll(node, advance_fabric)
    elif node.state.get("reached") and "fabric" in node.settings["stages"]:
        try:
            node.read_nics()
        except (Unreachable, ModuleFailed) as problem:
            node.lost_contact(problem)


def poll(node: NodeRun, advance: Callable[[NodeRun], bool]) -> bool:
    """Contact the node once, and return whether that changed it. A silent node is given its time of grace."""
    state, changed = node.state, False
    try:
        changed = advance(node)
        state.pop("silent_since", None)
    except (Unreachable, ModuleFailed) as problem:
        if time.time() - state.setdefault("silent_since", time.time()) >= node.settings["grace_seconds"]:
            node.lost_contact(problem)
            state["done"] = state["given_up"] = True
    node.save()
    return changed


def _is_at_work(state: HostState) -> bool:
    return not state.get("done") and ("silent_since" in state or state.get("position", {}).get("running", False))


def _round_goes_on(session: Session) -> bool:
    # A worker outlives a controller that was killed.
    orphaned = session.fleet["controller_pid"] not in (os.getpid(), os.getppid())
    return time.time() < session.fleet.get("round_ends_at", 0) and not session.news.exists() and not orphaned


def _pause_seconds(node: NodeRun) -> float:
    """Short at first, so that a quick run or an early failure is seen at once, and again around the job's due end."""
    fleet, now = node.session.fleet, time.time()
    waited_s, from_the_end_s = now - fleet["waiting_since"], abs(node.state.get("position", {}).get("ends_at", 0) - now)
    return min(max(waited_s / 4, FIRST_PAUSE_S), max(from_the_end_s / 10, LAST_PAUSE_S), fleet["poll_seconds"])


def _pause(session: Session, seconds: float) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until and _round_goes_on(session):
        time.sleep(TICK_S)
    session.archive.touch(session.fleet["run_id"])


def follow(node: NodeRun, advance: Callable[[NodeRun], bool]) -> bool:
    """One host's part of a round. Returns whether the node was changed."""
    session, changed = node.session, False
    before = activities({node.host: node.state}), node.state.get("done")
    while True:
        if _is_at_work(node.state) and _round_goes_on(session):
            _pause(session, _pause_seconds(node))
        changed = poll(node, advance) or changed
        if (activities({node.host: node.state}), node.state.get("done")) != before:
            session.news.touch()
        if not (_is_at_work(node.state) and _round_goes_on(session)):
            return changed


def _round_seconds(waited_s: float, poll_s: float, some_lack_a_fork: bool) -> float:
    """Hosts that have no fork are polled only as a round ends, so their rounds begin short."""
    return min(max(waited_s / 2, poll_s), LONGEST_ROUND_S) if some_lack_a_fork else LONGEST_ROUND_S


def end_round(session: Session, hosts: Collection[str], forks: int, say: Callable[[str], None]) -> Progress:
    """Print what changed, and say whether another round is needed."""
    fleet, states, now = session.fleet, session.hosts(hosts), time.time()
    session.news.unlink(missing_ok=True)
    if fleet.pop("round_ends_at", None):
        session.save_fleet()
    if fleet["check_mode"] or all(state.get("done") for state in states.values()):
        if fleet.pop("rounds", None):  # The fabric's wait is nested anew, and has no need of spare rounds yet.
            session.save_fleet()
        return {"rounds": 0, "left_running": False}
    if coordinate(session, states):
        return {"rounds": 1, "left_running": False}
    say(plain(describe(states, fleet.get("shown", {})), keep_lines=True))
    if not fleet["wait"]:
        for host in (host for host, state in states.items() if "silent_since" in state):
            session.archive.add(fleet["run_id"], host, CONTACT, {"problem": "unreachable when its tests were due"})
        say("Not waiting. Run accept.yml again to collect the results.")
        return {"rounds": 0, "left_running": True}
    at_work, waited_s = sum(map(_is_at_work, states.values())), now - fleet.setdefault("waiting_since", now)
    if not at_work:  # No host's task will pause.
        time.sleep(FIRST_PAUSE_S)
    fleet["round_ends_at"] = now + _round_seconds(waited_s, fleet["poll_seconds"], at_work >= forks)
    fleet["shown"], fleet["rounds"] = activities(states), fleet.get("rounds", 0) + 1
    session.save_fleet()
    return {"rounds": 1 + fleet["rounds"] // ROUNDS_PER_EXTRA_ROUND, "left_running": False}
