import math
import random

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.training.losses import Peers

from extensions.simulator.subjects.training import ALONE
from tests.training_site import training_site


def run(steps=400, error=lambda step: 0, stride=2):
    losses = [0.01 + 12 * math.exp(-((step / 150) ** 2)) + error(step) for step in range(steps)]
    curve = [(step, 20.0, round(losses[step], 3)) for step in range(0, steps, stride)]
    return {"first_losses": losses[:100], "progress": {"curve": curve}}


def drifting(seed, by):
    """As with kernels that add in any order: equal at first, and further apart with each step."""
    chance, walk = random.Random(seed), [0.0]
    for _step in range(400):
        walk.append(walk[-1] + chance.gauss(0, by))
    return walk.__getitem__


def departures(*runs, tolerance_percent=1):
    peers = Peers({f"n{number}": it for number, it in enumerate(runs)})
    return {host: found for host in peers.losses if (found := peers.departure(host, tolerance_percent))}


def steps_of(*runs, **limits):
    return {host: step for host, (step, _finding) in departures(*runs, **limits).items()}


def test_where_most_agree_to_the_bit_any_difference_counts():
    assert steps_of(run(), run(), run(error=lambda step: 1e-6 * (step == 37))) == {"n2": 37}


def test_a_few_equal_steps_do_not_show_that_the_kernels_are_exact():
    assert steps_of(run(10), run(10), run(10, lambda step: 1e-6)) == {}


@pytest.mark.parametrize(("count", "by"), [(2, 0.001), (3, 0.001), (64, 0.05)])
def test_healthy_runs_may_drift_apart_as_far_as_their_peers_do(count, by):
    assert steps_of(*(run(error=drifting(seed, by)) for seed in range(count))) == {}


def test_a_jump_is_found_among_drifting_runs_of_other_lengths():
    healthy = [run(300 + 20 * seed, drifting(seed, 0.001), stride=2 ** (seed % 3)) for seed in range(5)]
    odd = run(error=lambda step: 0.5 * (step >= 200))
    assert steps_of(*healthy, odd) == {"n5": 200}
    assert steps_of(*healthy, odd, tolerance_percent=10) == {}


def test_steps_that_most_runs_lack_are_not_compared():
    assert steps_of(run(150), run(150), run(), run(error=lambda step: step > 200)) == {}


def test_of_two_nodes_both_are_told():
    found = departures(run(), run(error=lambda step: 0.2 * (step >= 40)))
    assert {host: (step, it.status) for host, (step, it) in found.items()} == {"n0": (40, "warn"), "n1": (40, "warn")}
    assert "on n1 with the same setup; of two nodes, either may be the wrong one" in found["n0"][1].observed


def test_a_departure_is_a_warning_across_groups_and_is_drawn(make_site, tmp_path):
    site = training_site(make_site(4, {"node02": ["training_loss_departs"]}), tmp_path)
    site.host_variables["node02"]["group"] = "another rack"
    site.host_variables["node04"]["training_env"] = {"XLA_FLAGS": "--another-setup"}
    site.nodes["node04"].set_knobs("training", loss_departs_at=10)
    outcome = site.accept()
    assert set(outcome.verdicts().values()) == {"accepted"}
    assert [outcome.status(host, ALONE) for host in site.nodes] == ["pass", "warn", "pass", "pass"]
    assert "the loss departs at step 40" in outcome.entry("node02", ALONE)["observed"]
    page = (outcome.folder / "report.html").read_text()
    assert "node02, from step 40" in page and "could not be drawn" not in page
    assert "The losses of 3 nodes were compared with those of peers with the same setup, and 1 departed. 1 had" in page
