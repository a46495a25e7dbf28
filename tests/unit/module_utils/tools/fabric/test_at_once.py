"""Which measurements may run together. One that is slowed by another would reject a healthy node."""

import concurrent.futures
import json
import os
import resource
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric import measurements, rccl_tests, step

PASSED = {"outcome": "passed", "problems": [], "rails": [{"gbit_s": 780}], "good": True}
PERFTEST = {"test": "rdma", "loopback": False, "programs": ["ib_write_bw"], "min_gbit_s": 770}
LEAVES = ["leaf-0", "leaf-1"]


def run(folder, switches, params):
    nodes = {f"n{n}": {"address": f"n{n}", "rails": [], "wanted": True, **own} for n, own in enumerate(switches)}
    context = StepContext(Machine(str(folder)), "/job/00", 60, files={"nodes.json": json.dumps(nodes)})
    context.machine.make_folder(context.folder)
    return step.run_fabric(context, {"check": "a check", "launch": {"launcher": "srun"}, **params})["trials"]


@pytest.fixture
def widths(monkeypatch):
    """Of the pool that each measurement was given to."""
    seen = []

    class Pool(concurrent.futures.ThreadPoolExecutor):
        def submit(self, *call):
            seen.append(self._max_workers)
            return super().submit(*call)

    threads = SimpleNamespace(ThreadPoolExecutor=Pool, wait=concurrent.futures.wait)
    monkeypatch.setattr(measurements, "concurrent", SimpleNamespace(futures=threads))
    monkeypatch.setattr(step, "run_perftest", lambda *_call: PASSED)
    monkeypatch.setattr(rccl_tests, "rccl_test", lambda *_run: lambda *_call: PASSED)
    return seen


@pytest.mark.parametrize(
    ("first", "second", "changes", "expected"),
    [
        (LEAVES, LEAVES, {}, [256]),
        (LEAVES, ["leaf-0", "leaf-9"], {}, [64]),
        (LEAVES, LEAVES[::-1], {}, [64]),
        (["leaf-0", None], ["leaf-0", None], {}, [64]),
        (None, None, {}, [64]),
        (None, None, {"min_gbit_s": None}, [256]),
        (None, None, {"loopback": True}, [256, 256]),
        (LEAVES, LEAVES, {"test": "rccl_pairs", "runs": [{}], "run_s": 60}, [64]),
    ],
)
def test_only_what_cannot_be_slowed_below_a_limit_joins_the_many(tmp_path, widths, first, second, changes, expected):
    run(tmp_path, [{"switches": own} if own else {} for own in (first, second)], PERFTEST | changes)
    assert widths == expected


def test_all_pairs_of_512_nodes_run_together_and_may_open_their_files(tmp_path, widths, monkeypatch):
    all_have_begun, limits = threading.Barrier(256, timeout=60), resource.getrlimit(resource.RLIMIT_NOFILE)

    def perftest(*_call):
        all_have_begun.wait()
        with open(os.devnull), open(os.devnull):
            all_have_begun.wait()
        return PASSED

    monkeypatch.setattr(step, "run_perftest", perftest)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        pairs = run(tmp_path, [{"switches": LEAVES}] * 512, PERFTEST)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [(pair["good"], pair["round"]) for pair in pairs] == [(True, 1)] * 256
