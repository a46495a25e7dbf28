import pytest

from extensions.simulator.catalogue import all_faults
from extensions.simulator.fleet import write_node
from tests.support import facts_of, findings

ADVICE = {
    "os.numa_balancing": "numa_balancing_on",
    "os.c2_state": "c2_state_on",
    "os.limits": "default_limits",
    "os.amdgpu_at_boot": "driver_not_loaded_at_boot",
    "os.acs": "acs_on_at_boot",
    "os.multi_rail": "single_rail_routing",
}


def look(folder, faults=(), **spec):
    return facts_of(write_node(folder / "node", faults, **spec), ["host", "os_settings"])


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return look(tmp_path_factory.mktemp("healthy"))


@pytest.fixture(scope="module")
def untuned(tmp_path_factory):
    return look(tmp_path_factory.mktemp("untuned"), list(ADVICE.values()))


def statuses(check_id, facts, **limits):
    return [finding.status for finding in findings(check_id, facts, **limits)]


@pytest.mark.parametrize("check_id", ADVICE)
def test_advice_warns_and_fails_only_where_a_site_requires_it(check_id, healthy, untuned):
    assert all_faults()[ADVICE[check_id]].check == check_id
    assert statuses(check_id, healthy, required=True) == ["pass"]
    assert statuses(check_id, untuned) == ["warn"]
    (failure,) = findings(check_id, untuned, required=True)
    assert failure.status == "fail" and "instinct.acceptance.remediate" in failure.remedy
    assert statuses(check_id, {"unreadable": {}}) == ["warn"]
    assert statuses(check_id, {"unreadable": {}}, required=True) == ["unknown"]


def test_a_commented_out_loader_does_not_count_and_cron_does(tmp_path):
    node = write_node(tmp_path / "node", ["driver_not_loaded_at_boot"])
    for line, status in (("#@reboot modprobe amdgpu", "warn"), ("@reboot /sbin/modprobe amdgpu", "pass")):
        node.write("var/spool/cron/crontabs/root", line)
        assert statuses("os.amdgpu_at_boot", facts_of(node, ["os_settings"])) == [status]


@pytest.mark.parametrize(
    ("fault", "status", "observed", "remedy"),
    [
        ("reboot_pending", "fail", "iommu=pt is missing; reboot pending", "Reboot the node"),
        ("cmdline_overridden", "fail", "iommu=pt is overridden by iommu=nopt", "acceptance_remedies=kernel"),
        ("argument_lost_at_next_boot", "warn", "iommu=pt is in effect, but missing at the next boot", "=kernel"),
    ],
)
def test_running_and_next_boot_are_kept_apart(tmp_path, fault, status, observed, remedy):
    first = findings("kernel.cmdline", look(tmp_path, [fault], os_name="rhel"))[0]
    assert (first.status, first.observed) == (status, observed) and remedy in first.remedy


def test_unreadable_boot_files_do_not_count_against_a_good_running_line(healthy):
    assert statuses("kernel.cmdline", {**healthy, "next_boot": {}}) == ["pass"]
