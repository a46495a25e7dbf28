"""Loads that last for hours of a clock of their own, in this process, with the model and the sampler in step."""

import contextlib
from types import SimpleNamespace
from unittest import mock

from ansible_collections.instinct.acceptance.plugins.module_utils.jobs import runner, sampler

from extensions.simulator.subjects import thermal
from tests import in_process

_pass_time = thermal.pass_time


@contextlib.contextmanager
def long_loads(interval_s=60, longest_s=float("inf"), at_each_sample=lambda _node, _at_s: None):
    """Each load takes as long as its step was planned to. A real sample every 5 s would take minutes."""
    now = SimpleNamespace(seconds=0.0, sampler=None, step=None, node=None)
    run_step = runner.Runner._run_step

    class Paced(sampler.Sampler):
        def _keep_sampling(self):
            pass

        def __enter__(self):
            now.sampler = self
            return super().__enter__()

    def noting_the_step(self, position, step):
        now.step = step
        return run_step(self, position, step)

    def sample_for(seconds, working):
        for tick in range(1, int(min(seconds, longest_s) // interval_s) + 1):
            _pass_time(now.node, interval_s, working)
            now.seconds += interval_s
            at_each_sample(now.node, tick * interval_s)
            now.sampler.sample()

    def load(node):
        now.node = node
        sample_for(max(now.step["expected_s"], interval_s), working=True)

    with (
        mock.patch.object(sampler, "time", SimpleNamespace(monotonic=lambda: now.seconds)),
        mock.patch.object(runner, "Sampler", Paced),
        mock.patch.object(runner.Runner, "_run_step", noting_the_step),
        mock.patch.object(thermal, "pass_time", load),
        mock.patch.object(in_process, "rest", lambda _runner, seconds, _watch: sample_for(seconds, working=False)),
    ):
        yield
