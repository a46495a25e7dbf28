"""When a node is polled, on a clock that moves only in the pauses."""

import json
import os
from types import SimpleNamespace

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import progress, waiting
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.session import Session

from extensions.simulator.subjects.network import NEIGHBORS

HOUR = 3600


@pytest.fixture
def session(tmp_path):
    fleet = {"hosts": ["a"], "run_id": "0001", "dir": str(tmp_path), "controller_pid": os.getpid(), "wait": True}
    session = Session(tmp_path / "session")
    session.reset({**fleet, "check_mode": False, "poll_seconds": 300})
    return session


def polls_of(session, monkeypatch, expected_s, lasts_s):
    """The times of all polls, up to the one that finds the job ended."""
    clock, polls = SimpleNamespace(now=0), []
    clock.time = clock.monotonic = lambda: clock.now
    clock.sleep = lambda _tick_s: setattr(clock, "now", clock.now + 1)
    for module in (waiting, progress):
        monkeypatch.setattr(module, "time", clock)
    step = {"key": "load", "state": "running", "started_at": 1e-6, "expected_s": expected_s, "rest_s": 0}

    def advance(node):
        job = {"state": "running" if clock.now < lasts_s else "finished", "reason": "", "steps": [step]}
        node.state["position"] = progress.position_of({**job, "now": clock.now, "created_at": 0, "hottest": None})
        polls.append(clock.now)

    session.fleet.update(waiting_since=0, round_ends_at=100 * HOUR)
    node = SimpleNamespace(session=session, host="a", state={}, save=lambda: None)
    advance(node)
    waiting.follow(node, advance)
    return polls


@pytest.mark.parametrize(("off_by_s", "seen_within_s"), [(0, 10), (-95, 10), (95, 10), (-900, 100), (900, 100)])
def test_a_job_that_ends_about_when_it_is_due_is_seen_soon(session, monkeypatch, off_by_s, seen_within_s):
    for expected_s in range(2 * HOUR, 2 * HOUR + 300, 100):
        session.news.unlink(missing_ok=True)
        polls = polls_of(session, monkeypatch, expected_s, expected_s + off_by_s)
        assert 0 <= polls[-1] - (expected_s + off_by_s) <= seen_within_s


def test_far_from_its_due_end_a_job_is_polled_no_more_often_than_asked(session, monkeypatch):
    polls = polls_of(session, monkeypatch, 3 * HOUR, 5 * HOUR)
    pauses = {later - at for at, later in zip(polls, polls[1:], strict=False) if HOUR < at < 2 * HOUR or at > 4 * HOUR}
    assert pauses == {300}


def test_the_next_wait_begins_with_no_spare_rounds(session):
    def queued(done):
        session.save_host(
            "a", {"options": {}, "done": done, "position": {"running": True, "elapsed_s": 0, "ends_at": 0}}
        )
        return waiting.end_round(Session(session.folder), ["a"], 5, lambda _text: None)["rounds"]

    assert [queued(False) for _ in range(24)][-1] == 3
    assert (queued(True), queued(False)) == (0, 1)


def test_the_head_node_is_told_the_switches_that_each_node_hears(make_site):
    site = make_site(2)
    site.nodes["node02"].write(NEIGHBORS, json.dumps({"lldp": [{}]}))
    slow = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_groups", "rccl_cluster", "mesh")
    site.accept(stages="fabric", overrides={f"fabric.{name}": {"enabled": False} for name in slow})
    (plan,) = (site.nodes["node01"] / "var/lib/instinct-acceptance/jobs").glob("*/plan.json")
    nodes = json.loads(json.loads(plan.read_bytes())["steps"][0]["files"]["nodes.json"])
    assert nodes["node01"]["switches"] == [f"02:1c:73:00:00:0{rail}" for rail in range(8)]
    assert nodes["node02"]["switches"] == [None] * 8
