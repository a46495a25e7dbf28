"""A capture replays to the same statuses, and gives away nothing that identifies the site."""

import io
import ipaddress
import tarfile

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.capture import recorder
from ansible_collections.instinct.acceptance.plugins.module_utils.capture.masking import Masking, serials_in
from ansible_collections.instinct.acceptance.plugins.module_utils.capture.take import take_capture
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.needed_programs import needed_programs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.node import Node
from tests.support import Site, facts_of

FAULTS = {
    "node01": ["pcie_slow_bridge", "ecc_uncorrectable", "gpu_reset_logged", "duplicate_gpu_serial", "old_bios"],
    "node02": ["amd_smi_crashes", "cmdline_overridden", "c2_state_on"],
    "node03": ["driver_unloaded", "nic_port_down", "agfhc_missing"],
}


def captured(node):
    programs = needed_programs(SettingsReader().read({"acceptance_stages": "fabric"}))
    return take_capture(Machine(node.root), "salt", [node.name], 60, may_load_driver=True, programs=programs)


def unpacked(packed, folder):
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder, filter="data")
    return Node(folder)


def replay_of(site, folder):
    return Site(folder, {host: unpacked(captured(node), folder / host) for host, node in site.nodes.items()})


def statuses(outcome):
    nodes = outcome.document["nodes"]
    return {(host, it["id"], it["subject"], it["status"]) for host, node in nodes.items() for it in node["checks"]}


def test_readings_replay_to_the_same_statuses(make_site, tmp_path):
    site = make_site(len(FAULTS), FAULTS)
    replay, options = (
        replay_of(site, tmp_path / "replay"),
        {"stages": "prerequisites,health,fabric", "check_mode": True},
    )
    original, replayed = site.accept(**options), replay.accept(**options)
    assert statuses(replayed) == statuses(original)
    assert {status for *_rest, status in statuses(replayed)} == {"pass", "warn", "fail", "unknown", "not_run"}
    assert replayed.document["replay"] and replayed.document["simulated"] and not original.document["replay"]
    for text in (replayed.output, *((replay.results / name).read_text() for name in ("report.html", "summary.md"))):
        assert "REPLAY of a capture" in text


def test_finished_jobs_replay_and_nothing_is_started(make_site, tmp_path):
    site = make_site(4, {"node02": ["agfhc_hbm_failure"], "node03": ["agfhc_no_results"]})
    site.host_variables["node04"]["stages"] = "prerequisites,health"
    original = site.accept()
    replay = replay_of(site, tmp_path / "replay")
    replayed = replay.accept()
    assert list(replayed.verdicts().values()) == ["accepted", "rejected", "incomplete", "incomplete"]
    assert statuses(replayed) == statuses(original)
    replay.results = tmp_path / "again"
    assert statuses(replay.accept()) == statuses(original)
    assert "the replay, which starts no load" in replayed.entry("node04", "agfhc.all_lvl5")["observed"]
    with pytest.raises(Unreadable, match="starts no program"):
        Machine(replay.nodes["node01"].root).spawn(["amd-smi"], 1, 2)


def test_nothing_that_identifies_the_site_is_in_a_capture(make_site):
    site = make_site()
    node = site.nodes["node01"]
    node.write("proc/sys/kernel/hostname", "node01.dc7.example.net")
    node.append("etc/environment", "https_proxy=http://proxy.internal:3128\nSITE_CODE=hunter2")
    node.write("etc/cron.d/backup", "0 3 * * * root backup hunter3\n@reboot root modprobe amdgpu")
    node.replace("proc/cmdline", "iommu=pt", "iommu=pt rd.iscsi.password=hunter4 ip=172.20.31.7")
    node.log("nfs: server 2001:db8:77::1f failed", "eth0: error at 3c:ec:ef:12:34:56", "usb 1-1: SerialNumber: AK77Z1Q")
    node.log("app[7]: segfault in /home/jsmith/app on node01")
    site.accept(overrides={"rccl.all_reduce": {"env": {"HF_TOKEN": "hunter5"}}})
    facts = facts_of(node)
    private = [facts["host"]["boot_id"], *(facts["host"]["dmi"][f"{part}_serial"] for part in ("product", "board"))]
    private += [gpu[key] for gpu in facts["gpus"].values() for key in ("serial", "unique_id", "uuid")]
    private += [str(int(gpu["unique_id"], 16)) for gpu in facts["gpus"].values()]
    private += [node.read(path) for name in ("node_guid", "ports/1/gids/3") for path in guids(node, name)]
    lists = [facts["hardware"][kind] for kind in ("cpus", "dimms", "drives", "power_supplies")]
    lists += [facts["network"][kind] for kind in ("adapters", "transceivers")]
    private += [part["serial"] for parts in lists for part in parts if part["serial"]]
    private += [
        "node01",
        "dc7",
        "hunter",
        "proxy.internal",
        "172.20.31.7",
        "2001:db8:77",
        "12:34:56",
        "AK77Z1Q",
        "jsmith",
    ]
    with tarfile.open(fileobj=io.BytesIO(captured(node))) as archive:
        everything = b"".join(
            f"{member.name} {member.linkname}".encode()
            + (archive.extractfile(member).read() if member.isreg() else b"")
            for member in archive
        )
    text = everything.replace(node.root.replace("node01", "").encode(), b"").decode(errors="replace").lower()
    assert [value for value in private if value.lower() in text] == [] and "modprobe amdgpu" in text


def guids(node, name):
    return [f"sys/class/infiniband/{device}/{name}" for device in node.listdir("sys/class/infiniband")]


def test_a_placeholder_for_a_serial_stays_a_word():
    text = "\tSerial Number: Unknown\n\tAsset Tag: \n\tModel Part Number: X\n\tSpeed: Unknown"
    assert Masking("salt", serials_in(text), [])(text) == text


def test_a_log_beyond_the_limit_is_refused(node, monkeypatch):
    monkeypatch.setattr(recorder, "MAX_STREAM_BYTES", 100)
    with pytest.raises(Unreadable, match="more than a capture holds"):
        captured(node)


@given(st.sets(st.ip_addresses(network="10.0.0.0/8") | st.ip_addresses(network="2001:db8::/32"), max_size=8))
def test_addresses_are_changed_and_stay_distinct(addresses):
    masked = {address: Masking("salt", [], [])(f"from {address}, ok") for address in addresses}
    assert len(set(masked.values())) == len(addresses)
    for address, text in masked.items():
        assert ipaddress.ip_address(text.removeprefix("from ").removesuffix(", ok")) != address


@given(st.from_regex(r"[1-9A-F][0-9A-F]{11}", fullmatch=True).filter(lambda serial: len(set(serial)) > 1))
def test_a_serial_is_masked_alike_in_every_spelling(serial):
    mask = Masking("salt", serials_in(f'"asic_serial": "0x{serial}"'), [])
    assert mask(f"0x{serial}").lower() == f"0x{mask(serial.lower())}" != f"0x{serial.lower()}"


@pytest.mark.parametrize(
    "text",
    ["0000:05:00.0", "[00:01:20/00:02:00]", "6.14.14.30100000", "04.86.11.02", "233.0.152.2", "Not Specified", "gpu 0"],
)
def test_what_only_looks_like_an_address_or_a_name_stays(text):
    assert Masking("salt", ["Not Specified"], ["gpu"], ["233.0.152.2"])(text) == text


@pytest.mark.parametrize("form", ["ifname=boot:{}", "GID:{}", "eth0:{}", "ens1f0:{}", "mlx5_0:{}", "peer {}: failed"])
@pytest.mark.parametrize(
    "address",
    ["3c:ec:ef:12:34:56", "2001:db8:77::1f", "0c42:a103:0012:3456", "fe80:0000:0000:0000:3eec:efff:fe12:3456"],
)
def test_an_address_next_to_a_colon_is_masked_as_elsewhere(form, address):
    mask = Masking("salt", [], [])
    assert mask(form.format(address)) == form.format(mask(address)) != form.format(address)


@pytest.mark.parametrize("form", ["Node GUID: 0x{}", "port_guid={}", '"sys_image_guid": "0x{}"', "Port GUID 0x{}"])
def test_a_guid_is_masked_alike_with_and_without_colons(form):
    mask = Masking("salt", [], [])
    masked = mask("0c42:a103:0012:3456").replace(":", "")
    assert mask(form.format("0c42a10300123456")) == form.format(masked) and "00123456" not in masked


@pytest.mark.parametrize("prefix", ["enx", "wlx"])
def test_an_interface_that_is_named_after_its_mac_address_is_masked(prefix):
    masked = Masking("salt", [], [])(f"{prefix}3cecef123456: link up")
    assert masked.startswith(prefix) and "123456" not in masked
