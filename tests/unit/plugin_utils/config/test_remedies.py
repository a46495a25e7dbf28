import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.remedies import plan_for
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.variables import REMEDIATION
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.remedy_review import shortfalls


def plan(host="node01", **variables):
    return plan_for(host, {f"acceptance_{name}": value for name, value in variables.items()})


def test_by_default_nothing_is_rebooted_and_no_bios_advice_is_staged():
    found = plan()
    assert not found["reboot"] and not {"acs", "multi_rail"} & set(found["os"]["topics"])
    assert "df_cstates" in found["bios"]["settings"] and "smt" not in found["bios"]["settings"]
    assert plan(bios_tuning="Yes")["bios"]["settings"]["smt"] == ["disabled"]
    assert set(REMEDIATION) <= set(found)


def test_what_changes_the_check_changes_the_remedy():
    overrides = {
        "kernel.cmdline": {"recommended": ["pcie_aspm=off"]},
        "os.acs": {"enabled": "yes"},
        "os.limits": {"nofile": "65536"},
        "bios.redfish": {"numa_nodes_per_socket": "NPS4", "iommu": "any"},
    }
    found = plan(overrides=overrides, remedies="OS, kernel")
    assert found["kernel"]["arguments"][-1] == "pcie_aspm=off" and found["remedies"] == ["os", "kernel"]
    assert "acs" in found["os"]["topics"] and found["os"]["nofile"] == 65536
    assert found["bios"]["settings"]["numa_nodes_per_socket"] == ["nps4"] and "iommu" not in found["bios"]["settings"]


def test_the_plan_holds_no_password_and_a_host_name_cannot_leave_the_folder():
    found = plan("../x", bmc={"address": "bmc1", "username": "root", "password": "calvin"})
    assert found["bios"]["has_bmc"] and "calvin" not in str(found)
    assert found["bios"]["backup"].endswith("/bios-previous/..%2Fx.json")


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"reboot": "ture"}, "expected true or false"),
        ({"reboot_batch": 0}, "a number of nodes or a share"),
        ({"rebot": True}, "Did you mean 'acceptance_reboot'"),
        ({"remedies": "kernal"}, "Did you mean 'kernel'"),
        ({"bmc": {"address": "bmc1"}}, "missing key: username, password"),
        ({"bios_attributes": {"dell": "x"}}, "must map setting names"),
        ({"overrides": {"bios.redfish": {"smt": "of"}}}, "smt cannot be of"),
    ],
)
def test_mistakes_are_refused(variables, reason):
    with pytest.raises(BadInput, match=reason):
        plan(**variables)


def test_whatever_is_left_to_do_after_a_reboot_is_named():
    assert not shortfalls([{"skipped": True}, {"changed": False, "running": {"unmet": []}, "reboot_required": False}])
    left = [
        {"changed": True, "changed_topics": ["c2_state"]},
        {"changed": True, "pending": {"DfCState": {"before": "Enabled", "after": "Disabled"}}},
        {"reboot_required": True, "running": {"line": "iommu=pt", "unmet": []}},
    ]
    expected = [
        "the OS setting c2_state did not last",
        "BIOS DfCState is Enabled, not Disabled",
        "it runs with iommu=pt",
    ]
    assert shortfalls(left) == expected
