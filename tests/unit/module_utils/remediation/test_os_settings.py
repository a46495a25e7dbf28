import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.collect import os_state
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.host import parse_assignments
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.os_settings import (
    FIXES,
    Wanted,
    fix,
    restore,
    with_variables,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.saved import Refused
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.catalogue import plant
from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.gpu import unload_driver
from extensions.simulator.subjects.power import reboot
from tests.node_files import snapshot

VARIABLES = {"HIP_FORCE_DEV_KERNARG": "1", "HSA_OVERRIDE_CPU_AFFINITY_DEBUG": "0"}
FAULTS = ["numa_balancing_on", "c2_state_on", "default_limits", "driver_not_loaded_at_boot", "acs_on_at_boot"]
LIVE = ("etc", "proc/sys/net", "sys/devices/system/cpu")


@pytest.fixture
def node(tmp_path):
    return write_node(tmp_path / "node", [*FAULTS, "wrong_environment", "single_rail_routing"], cpu="intel")


def apply(node, topics=tuple(FIXES), preview=False, **wanted):
    return fix(Machine(node.root), topics, Wanted(**{"variables": VARIABLES, **wanted}), preview)


def live_state(node):
    machine = Machine(node.root)
    return {
        "numa_balancing": node.read("proc/sys/kernel/numa_balancing"),
        "idle": os_state.enabled_idle_states(machine),
        "acs": set(os_state.acs_controls(machine).values()),
        "rp_filter": node.read("proc/sys/net/ipv4/conf/all/rp_filter"),
        "amdgpu": node.exists("sys/module/amdgpu"),
    }


def test_preview_fix_reboot_and_rollback(node):
    unload_driver(node)
    files, live = snapshot(node, LIVE), live_state(node)
    preview = apply(node, preview=True)
    assert (snapshot(node, LIVE), live_state(node)) == (files, live) and not node.exists("var/lib/instinct-acceptance")

    assert apply(node) == preview and preview["changed_topics"] == list(FIXES)
    mended = {"numa_balancing": "0", "idle": {}, "acs": {"0000"}, "rp_filter": "2", "amdgpu": True}
    assert live_state(node) == mended
    assert node.read("sys/devices/system/cpu/cpu0/cpuidle/state2/disable") == "0"  # C1E
    assert not apply(node)["changed"]

    reboot(node)
    assert live_state(node) == mended and not apply(node)["changed"]
    assert os_state.login_limits(Machine(node.root))["memlock"] == {"soft": "unlimited", "hard": "unlimited"}

    assert restore(Machine(node.root), FIXES, preview=True)["changed"] and live_state(node) == mended
    assert restore(Machine(node.root), FIXES, preview=False)["changed_topics"] == list(FIXES)
    assert (snapshot(node, LIVE), live_state(node)) == (files, {**live, "amdgpu": True})
    assert not restore(Machine(node.root), FIXES, preview=False)["changed"]
    assert not node.listdir("var/lib/instinct-acceptance/previous")


def test_a_topic_that_fails_is_put_back_and_the_others_go_on(node):
    node.set_knobs("tuning", lockdown=True)
    node.set_knobs("driver", absent=True)
    unload_driver(node)
    result = apply(node)
    assert "lockdown" in result["refused"]["acs"] and "not found" in result["refused"]["amdgpu"]
    assert "limits" in result["changed_topics"]
    assert not [path for path in snapshot(node) if "instinct-a" in path and "systemd" in path]


def test_acs_is_not_switched_under_load(node):
    plant(node, "gpu_busy")
    assert "not switched under load" in apply(node, ["acs"])["refused"]["acs"]
    assert live_state(node)["acs"] == {"001d"}


def test_a_limit_that_would_lock_everyone_out_is_refused(node):
    assert "every login fail" in apply(node, ["limits"], nofile=1 << 21)["refused"]["limits"]


@pytest.mark.parametrize(
    "wanted", [{"variables": {"A": "1\nB=2"}}, {"variables": {"A B": "1"}}, {"memlock": "0"}, {"nofile": 5}]
)
def test_bad_values_are_refused_before_any_change(wanted):
    with pytest.raises(Refused):
        fix(None, FIXES, Wanted(**wanted), preview=False)


def test_other_variables_stay_out_of_the_diff_and_a_later_edit_is_kept(node):
    node.append("etc/environment", "https_proxy=http://user:hunter2@proxy")
    assert "hunter2" not in str(apply(node, ["environment"]))
    node.append("etc/environment", "LANG=C")
    assert "would lose that edit" in restore(Machine(node.root), FIXES, False)["refused"]["environment"]
    assert node.read("etc/environment").endswith("LANG=C")
    restore(Machine(node.root), FIXES, False, force=True)
    assert "KERNARG=0" in node.read("etc/environment")


_LINES = ["export HIP_FORCE_DEV_KERNARG=0", ' HIP_FORCE_DEV_KERNARG="1"', "#HIP_FORCE_DEV_KERNARG=0", "", "PATH=/bin"]


@given(st.lists(st.sampled_from(_LINES)), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_each_variable_ends_up_once_and_other_lines_stay(lines, ending, last_ends):
    after = with_variables(ending.join(lines) + ending * last_ends, VARIABLES)
    assert parse_assignments(after).items() >= VARIABLES.items()
    assert after.replace("#HIP", "").count("HIP_FORCE") == 1
    assert after.count("PATH=/bin") == lines.count("PATH=/bin")
    assert with_variables(after, VARIABLES) == after
