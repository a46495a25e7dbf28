import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish.bios import audit
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish.client import base_url
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish.errors import RedfishError

from extensions.simulator import bmc
from extensions.simulator.subjects.firmware_setup import on_boot

WANTED = {"iommu": "enabled", "df_cstates": "disabled", "numa_nodes_per_socket": ["nps1", "nps2", "nps4"]}
VENDORS = pytest.mark.parametrize("vendor", ["dell", "supermicro", "hpe", "lenovo"])


@VENDORS
def test_preview_staging_reboot_and_rollback(serve, vendor):
    server = serve(vendor)
    delivered = server.state["current"]
    preview = server.stager(preview=True).stage(WANTED, {})
    assert preview["changed"] and not server.patches and not server.backup.exists()

    assert server.stager(serial="s123").stage(WANTED, {}) == preview
    again = server.stager().stage(WANTED, {})
    assert (again["changed"], again["reboot_required"], len(server.patches)) == (False, True, 1)
    staged = audit(server.client())["settings"]["df_cstates"]
    assert staged["current"] != staged["next_boot"] == "disabled"

    on_boot(server.node)
    assert not server.stager().stage(WANTED, {})["reboot_required"]
    assert audit(server.client())["settings"]["df_cstates"]["current"] == "disabled"
    changed = [name for name, value in server.state["current"].items() if value != delivered[name]]
    assert len(changed) == (3 if vendor == "supermicro" else 4)  # The fourth is the preset.

    assert server.stager().restore()["changed"]
    waiting = server.stager().restore()
    assert (waiting["changed"], waiting["reboot_required"]) == (False, True)
    on_boot(server.node)
    assert server.state["current"] == delivered
    assert not server.stager().restore()["reboot_required"] and not server.backup.exists()


@VENDORS
def test_rollback_before_the_reboot_withdraws_the_values(serve, vendor):
    server = serve(vendor)
    delivered = server.state["current"]
    server.stager().stage(WANTED, {})
    result = server.stager().restore()
    assert (result["changed"], result["reboot_required"]) == (True, False)
    on_boot(server.node)
    assert server.state["current"] == delivered


def test_a_restore_without_its_backup_says_so_unless_nothing_is_owed(serve):
    server = serve()
    assert server.stager().restore(allow_missing=True)["backup_missing"]
    server.stager().stage({}, {})
    assert not server.stager().restore()["backup_missing"]

    server.stager().stage(WANTED, {})
    saved = server.backup.read_bytes()
    server.backup.unlink()
    with pytest.raises(RedfishError, match="not restored: there are no previous values"):
        server.stager().restore()
    server.backup.write_bytes(saved)
    assert server.stager().restore()["changed"] and not server.backup.exists()
    assert not server.stager().restore()["backup_missing"]


def test_dell_values_without_a_job_are_sent_again(serve):
    server = serve("dell", pending={"IommuSupport": "Enabled"})
    assert server.stager().stage({"iommu": "enabled"}, {})["changed"]
    assert list(server.state["jobs"].values()) == ["Scheduled"] and not bmc.requests(server.node, "POST")


@pytest.mark.parametrize(
    ("state", "reason"),
    [({"jobs": {"JID_9": "Scheduled"}}, "JID_9 is waiting"), ({"pending": {"BootDelay": 1}}, "someone else's pending")],
)
def test_dell_leaves_the_work_of_others_alone(serve, state, reason):
    server = serve("dell", **state)
    with pytest.raises(RedfishError, match=reason):
        server.stager().stage(WANTED, {})
    assert {request[0] for request in bmc.requests(server.node)} == {"GET"}


def test_values_that_others_have_staged_are_named(serve):
    assert serve("hpe", pending={"BootDelay": 1}).stager().stage(WANTED, {})["other_pending"] == ["BootDelay"]


@pytest.mark.parametrize("quirk", [{"conflicts": 2}, {"bare_etags": True}, {"no_registry": True}])
def test_passing_troubles_are_overcome(serve, quirk):
    server = serve(**quirk)
    server.stager().stage(WANTED, {})
    assert server.state["pending"]["NUMANodesPerSocket_703E"] == "NPS1"


def test_a_lasting_412_is_reported_after_three_tries(serve):
    server = serve(https=True, conflicts=99)
    with pytest.raises(RedfishError, match=r"3 times with HTTP 412.*Nothing was staged"):
        server.stager().stage(WANTED, {})
    assert len(server.patches) == 3


def test_a_wrong_password_is_tried_once_and_never_shown(serve):
    server = serve(
        https=True,
    )
    with pytest.raises(RedfishError, match="password of user 'operator' was refused") as caught:
        audit(server.client(password="mistyped-9"))
    assert "mistyped" not in str(caught.value) and len(bmc.requests(server.node)) == 1


def test_credentials_that_a_bmc_echoes_are_masked(serve):
    with pytest.raises(RedfishError, match=r"HTTP 500.*operator:\*+ \(Basic \*+\)"):
        audit(serve(https=True, echoes_credentials=True).client())


def test_a_silent_bmc_times_out(serve):
    with pytest.raises(RedfishError, match=r"no answer for /redfish/v1/ within 0\.2 s"):
        audit(serve(https=True, silent=True).client(timeout_s=0.2))


def test_certificates_are_verified_unless_switched_off(serve):
    server = serve(
        https=True,
    )
    with pytest.raises(RedfishError, match="certificate is not trusted"):
        audit(server.client(ca_path=None))
    assert not bmc.requests(server.node)
    assert audit(server.client(ca_path=None, validate_certs=False))["vendor"] == "supermicro"


@pytest.mark.parametrize("how", ["link", "redirect"])
def test_another_origin_gets_no_request(serve, how):
    other = serve(name="other", https=True)
    target = f"https://{other.login['address']}/redfish/v1/Systems/1"
    systems = {"redirect": target} if how == "redirect" else {"Members": [{"@odata.id": target}]}
    with pytest.raises(RedfishError, match="another origin"):
        audit(serve(https=True, resources={"/redfish/v1/Systems": systems}).client(validate_certs=False))
    assert not bmc.requests(other.node)


def test_redirects_and_pages_within_the_bmc_are_followed(serve):
    resources = {
        "/redfish/v1/Systems": {"redirect": "/first"},
        "/first": {"Members": [], "Members@odata.nextLink": "/second"},
        "/second": {"Members": [{"@odata.id": "/redfish/v1/Systems/1"}]},
    }
    assert audit(serve(https=True, resources=resources).client())["system_id"] == "1"


def test_addresses():
    assert base_url(" HTTPS://bmc1:8443/redfish/v1/ ") == "https://bmc1:8443"
    assert base_url("fd00::1") == "https://[fd00::1]"
    for address in ("http://bmc1", "https://root:calvin@bmc1", "bmc1:99999", ""):
        with pytest.raises(RedfishError, match="HOST:PORT") as caught:
            base_url(address)
        assert "calvin" not in str(caught.value)


def test_several_systems_with_a_bios_need_an_id(serve):
    server = serve(second_system=True)
    with pytest.raises(RedfishError, match="set system_id to 1 or 2"):
        audit(server.client())
    assert audit(server.client(), "2")["system_id"] == "2"


@pytest.mark.parametrize(
    ("settings", "attributes", "reason"),
    [
        ({}, {"BootDelai": 3}, "no attribute BootDelai. Did you mean BootDelay"),
        ({"df_cstate": "disabled"}, {}, "Did you mean df_cstates"),
        ({"smt": "of"}, {}, "smt cannot be of"),
        ({"xgmi_width": "x16"}, {}, "nothing was staged.*xgmi_width"),
        ({}, {"IOMMU": "Sometimes"}, "only Enabled, Disabled, Auto"),
        ({}, {"BootDelay": "soon"}, "whole number"),
        ({}, {"SHA256SetupPassword": "x"}, "no secret"),
    ],
)
def test_a_mistake_stages_nothing(serve, settings, attributes, reason):
    server = serve()
    with pytest.raises(RedfishError, match=reason):
        server.stager().stage({**WANTED, **settings}, attributes)
    assert not server.patches


def test_values_keep_the_type_and_spelling_of_the_bios(serve):
    server = serve()
    server.stager().stage(
        {"SMT": False, "apbdis": "Enabled"}, {"BootDelay": "3", "QuietBoot": "false", "IOMMU": "enabled"}
    )
    expected = {
        "SMTControl_00CB": "Disabled",
        "APBDIS_00F6": "1",
        "BootDelay": 3,
        "QuietBoot": False,
        "IOMMU_00EA": "Enabled",
    }
    assert server.patches == [{"Attributes": expected}]


def test_a_site_can_name_attributes(serve):
    server = serve()
    site = {"Supermicro": {"svm": "QuietBoot", "delay": {"attribute": "BootDelay", "values": {"short": 1}}}}
    server.stager(site_map=site).stage({"svm": "disabled", "delay": "short"}, {})
    assert server.state["pending"] == {"QuietBoot": False, "BootDelay": 1}
    with pytest.raises(RedfishError, match=r"dell\.svm must be"):
        audit(server.client(), site_map={"dell": {"svm": {"atribute": "x"}}})


def test_an_intel_host_is_not_asked_for_amd_settings(serve):
    result = serve(cpu="intel", current={"BootDelay": 5}).stager().stage({**WANTED, "smt": "disabled"}, {}, True)
    assert list(result["unsupported"]) == ["smt"]


def test_the_bmc_or_backup_of_another_server_is_refused(serve):
    server = serve()
    with pytest.raises(RedfishError, match="belongs to server S123, not S999"):
        server.stager(serial="S999").stage(WANTED, {})
    server.stager().stage(WANTED, {})
    server.node.write("sys/class/dmi/id/product_serial", "S999")
    with pytest.raises(RedfishError, match="saved for server S123"):
        server.stager().restore()


def test_only_firmware_in_use_and_no_unasked_attribute_is_reported(serve):
    facts = audit(serve().client(), attributes=["BootDelay"])
    assert facts["firmware"] == {"bmc": "01.04.12", "bundle_active": "01.25.13.04"}
    assert facts["attributes"] == {"BootDelay": {"current": 5, "next_boot": 5}}
    assert "5e884898" not in json.dumps(facts)


@pytest.mark.parametrize(
    ("file", "vendor", "expected", "staged"),
    [
        ("dell-r6515-bios", "dell", ["enabled", None, "nps1", "enabled", "power"], None),
        (
            "dell-r6615-attributes",
            "dell",
            ["enabled", "enabled", "nps1", "enabled", "power"],
            {"DfCState": "Disabled", "SysProfile": "Custom"},
        ),
        (
            "supermicro-as-1115cs-attributes",
            "supermicro",
            ["auto", "auto", "nps4", "disabled", None],
            {"IOMMU_00EA": "Enabled", "DFCstates_7103": "Disabled"},
        ),
        (
            "hpe-dl385-gen10plus-v2-bios",
            "hpe",
            ["enabled", "auto", "auto", "enabled", "power"],
            {
                "DataFabricCStateEnable": "Disabled",
                "NumaMemoryDomainsPerSocket": "OneMemoryDomainPerSocket",
                "WorkloadProfile": "Custom",
            },
        ),
        (
            "lenovo-sr635-v3-attributes",
            "lenovo",
            ["enabled", "enabled", "nps1", "enabled", "performance"],
            {"Processors_DFC_States": "Disabled", "OperatingModes_ChooseOperatingMode": "CustomMode"},
        ),
    ],
)
def test_captured_bios_data(serve, samples, file, vendor, expected, staged):
    captured = json.loads((samples / f"boot/{file}.json").read_text())
    server = serve(vendor, current=captured["Attributes"])
    if "@odata.id" in captured:
        server.set(resources={captured["@odata.id"]: captured})
    settings = audit(server.client())["settings"]
    assert [settings[name].get("current") for name in [*WANTED, "smt", "determinism"]] == expected
    result = server.stager().stage(WANTED, {}, skip_unsupported=True)
    assert server.state["pending"] == (staged or {})
    assert list(result["unsupported"]) == ([] if staged else ["df_cstates"])
    if vendor == "supermicro":
        with pytest.raises(RedfishError, match="could be any of"):
            audit(server.client(), attributes=["ConsoleRedirection"])


def test_the_first_value_that_the_bios_offers_is_staged(serve):
    server = serve("dell")
    server.stager().stage({"memory_interleaving": ["enabled", "auto"]}, {})
    assert server.state["pending"] == {"MemoryInterleaving": "Auto"}
