"""What public reports say that real BMCs do: be busy, answer 202, and hide or not link the pending settings."""

import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish import client, sending
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish.bios import audit
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.redfish.errors import RedfishError

from extensions.simulator import bmc
from extensions.simulator.redfish import JOBS
from extensions.simulator.subjects.firmware_setup import on_boot
from tests.support import findings

IOMMU, BIOS = {"iommu": "enabled"}, "/redfish/v1/Systems/1/Bios"


@pytest.fixture
def start(serve, monkeypatch):
    monkeypatch.setattr(client, "PAUSES_S", (0,) * len(client.PAUSES_S))
    monkeypatch.setattr(sending, "PAUSE_S", 0)
    return serve


def test_a_busy_bmc_is_asked_again_but_not_without_end(start):
    server = start(https=True, hiccups=[503, 0, 429, 502])
    assert audit(server.client())["settings"]["iommu"]["current"] == "auto"
    server.set(hiccups=[503] * 6)
    with pytest.raises(RedfishError, match="HTTP 503"):
        audit(server.client())
    assert server.state["hiccups"] == [503]


@pytest.mark.parametrize(("hiccup", "times"), [(503, 2), (0, 1), (502, 1)])
def test_a_write_is_repeated_only_if_it_was_not_carried_out(start, hiccup, times):
    server = start(https=True, hiccups=[hiccup, 400])
    with pytest.raises(RedfishError):
        server.client().request("PATCH", f"{BIOS}/SD", {"Attributes": {}})
    assert len(server.patches) == times


def test_a_change_that_is_made_later_is_waited_for(start):
    server = start(task_looks=3)
    assert server.stager().stage(IOMMU, {})["reboot_required"]
    assert server.state["pending"] == {"IOMMU_00EA": "Enabled"} and len(server.patches) == 1


@pytest.mark.parametrize(("knobs", "message"), [({"task_fails": True}, "in POST"), ({}, "did not stage IOMMU")])
def test_a_task_that_fails_or_never_ends_is_an_error(start, monkeypatch, knobs, message):
    monkeypatch.setattr(sending, "POLLS", 2)
    with pytest.raises(RedfishError, match=message):
        start(task_looks=9, **knobs).stager().stage(IOMMU, {})


def test_a_dell_job_that_is_not_scheduled_in_time_is_still_ours_to_roll_back(start, monkeypatch):
    monkeypatch.setattr(sending, "POLLS", 2)
    job = "/redfish/v1/Managers/iDRAC.Embedded.1/Oem/Dell/Jobs/JID_000000000001"
    server = start("dell", resources={job: {"JobType": "BIOSConfiguration", "JobState": "Scheduling"}})
    with pytest.raises(RedfishError, match="has not scheduled its job"):
        server.stager().stage(IOMMU, {})
    assert server.stager().restore()["changed"] and not server.state["pending"]


@pytest.mark.parametrize(
    "knobs",
    [
        {"hides_pending": True},
        {"no_settings_link": True},
        {"hides_pending": True, "no_settings_link": True},
        {"star_etag": True},
    ],
    ids=str,
)
def test_reading_staging_and_rollback_survive_an_unusual_settings_resource(start, knobs):
    server = start(**knobs)
    delivered = server.state["current"]
    assert audit(server.client())["pending"] == []
    assert server.stager().stage(IOMMU, {})["changed"] and server.state["pending"] == {"IOMMU_00EA": "Enabled"}
    assert server.stager().restore()["changed"]
    on_boot(server.node)
    assert server.state["current"] == delivered and not server.backup.exists()


def test_a_published_bios_resource_without_a_link_is_staged_at_its_usual_place(start, samples):
    server = start()
    published = json.loads((samples / "reports/redfish-bios-without-settings.json").read_bytes())
    server.set(resources={BIOS: {**published, "Attributes": server.state["current"]}})
    assert server.stager().stage(IOMMU, {})["changed"]
    assert [path for _method, path, _body in bmc.requests(server.node, "PATCH")] == [f"{BIOS}/SD"]


def test_a_bmc_with_no_place_for_pending_values_is_named(start):
    server = start("lenovo", no_settings_link=True)
    with pytest.raises(RedfishError, match="takes no pending BIOS settings at .*/SD or .*/Settings"):  # noqa: RUF043
        server.stager().stage(IOMMU, {})


def test_why_a_value_was_refused_at_boot_is_in_the_finding(start):
    said = [{"MessageId": "Base.1.0.Success"}, {"Message": "Not writable.", "RelatedProperties": ["#/DFCstates_7103"]}]
    reading = {**audit(start(boot_messages=said).client()), "host_serial": "S123"}
    (finding,) = (finding for finding in findings("bios.redfish", reading) if finding.subject == "df_cstates")
    assert finding.observed.endswith("(at boot the BMC said: Not writable. #/DFCstates_7103)")


@pytest.mark.parametrize("status", [202, 204])
def test_a_reply_without_its_resource_is_not_read_as_no_firmware(start, status):
    reading = audit(start(https=True, resources={"/redfish/v1/UpdateService": {"empty_reply": status}}).client())
    assert [found.status for found in findings("firmware.bmc", {**reading, "host_serial": "S123"})] == ["unknown"]


def test_pending_values_that_are_promised_for_later_are_not_read_as_none(start):
    with pytest.raises(RedfishError, match="HTTP 202"):
        audit(start(resources={f"{BIOS}/SD": {"empty_reply": 202}}).client())


@pytest.mark.parametrize("status", [200, 400, 403, 501])
def test_a_refusal_of_an_address_that_was_only_guessed_does_not_lose_the_reading(start, status):
    server = start("lenovo", no_settings_link=True, resources={f"{BIOS}/SD": {"empty_reply": status}})
    assert audit(server.client())["settings"]


def test_a_dell_that_hides_its_pending_settings_still_has_its_jobs_read(start):
    server = start("dell", hides_pending=True)
    server.set(jobs={"JID_1": "Scheduled"})
    reading = {**audit(server.client()), "host_serial": None}
    assert reading["jobs"] == ["JID_1"]
    assert any(it.status == "unknown" and "JID_1" in it.observed for it in findings("bios.redfish", reading))
    server.set(resources={JOBS: {}})
    with pytest.raises(RedfishError, match="not a collection"):
        audit(server.client())
