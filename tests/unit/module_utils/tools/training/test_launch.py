"""Real processes around the simulator's Docker, whose container lasts until it is removed or its input is closed."""

import os
import signal

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.training.container import verbs_mounts
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.training.tool import run
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.training.recipe import params_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader

from extensions.simulator.subjects.training import ALONE, CONTAINERS, TRAINING
from tests.system.rig.node import wait_until


@pytest.fixture
def hang(node):
    """Trains until `once_started`, which stands for the runner's tick, ends it."""
    node.set_knobs("training", hangs_at=5)
    (node / "step").mkdir()
    params = params_of(SettingsReader().read(TRAINING).profile.rules[ALONE])

    def train(once_started):
        def tick():
            return once_started() if node.listdir(CONTAINERS) else ""

        return run(StepContext(Machine(node.root), "/step", 600, tick=tick), params)

    return train


def test_cancelling_removes_the_container_by_its_own_name_and_is_no_failure(node, hang):
    assert hang(lambda: "was cancelled")["outcome"] == "unknown"
    wait_until(lambda: not node.listdir(CONTAINERS), "the container to go")
    _look, started, *removed = node.calls("docker")
    assert all(f"--name={call[-1]}" in started for call in removed)


def test_a_killed_runner_takes_the_container_with_it(node, hang):
    if not (runner := os.fork()):
        try:
            hang(lambda: os.kill(os.getpid(), signal.SIGKILL))
        finally:
            os._exit(1)
    assert os.waitpid(runner, 0)[1] == signal.SIGKILL
    wait_until(lambda: node.calls("docker")[-1][1] == "rm", "the container to be removed")
    wait_until(lambda: not node.listdir(CONTAINERS), "the container to go")


def test_pollaras_provider_is_mounted_under_both_its_names_and_nvidias_not_at_all(node):
    folder = "usr/lib/x86_64-linux-gnu"
    node.write_all(folder, {"libionic.so.1.0.54": "", "libibverbs/libmlx5-rdmav34.so": ""})
    node.link(f"{folder}/libibverbs/libionic-rdmav34.so", f"{folder}/libionic.so.1.0.54")
    node.write("etc/libibverbs.d/ionic.driver", "driver ionic")
    assert [mount.removeprefix(node.root) for mount in verbs_mounts(f"{node.root}/")] == [
        f"/{folder}/libionic.so.1.0.54:/{folder}/libibverbs/libionic-rdmav34.so",
        f"/{folder}/libionic.so.1.0.54:/{folder}/libionic.so.1",
        "/etc/libibverbs.d/ionic.driver:/etc/libibverbs.d/ionic.driver",
    ]
