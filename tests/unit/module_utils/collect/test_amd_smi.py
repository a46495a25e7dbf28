import contextlib
import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect import amd_smi
from hypothesis import given
from hypothesis import strategies as st

KEYS = [
    "gpu",
    "gpu_data",
    "value",
    "asic",
    "bus",
    "bdf",
    "ecc",
    "total_uncorrectable_count",
    "fw_list",
    "fw_id",
    "link_status",
    "retired",
    "gfx",
]
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["N/A", "", "3", "12 W"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)
READERS = (amd_smi.static, amd_smi.metric, amd_smi.monitor, amd_smi.firmware, amd_smi.xgmi_links, amd_smi.bad_pages)


def test_static_capture(node_sample):
    text, expect = node_sample("amd-smi/mi300x-static-rocm7.2.json")
    gpus = [amd_smi.static(record) for record in amd_smi.records_of(text).values()]
    assert amd_smi.address_of(amd_smi.records_of(text)[0]) == expect["gpu0_bdf"]
    assert [gpu["oam_id"] for gpu in gpus] == expect["oam_ids"]
    assert (gpus[0]["market_name"], gpus[0]["vbios"]) == (expect["market_name"], expect["ifwi_version"])
    assert (gpus[0]["power_cap_w"], gpus[0]["vram_mib"]) == (expect["power_limit_w"], expect["vram_mb"])
    assert gpus[0]["bad_page_threshold_exceeded"] is False


def test_capture_without_permission_has_no_identity(node_sample):
    text, expect = node_sample("amd-smi/mi300x-static-no-permission-rocm7.2.txt")
    found = amd_smi.records_of(text)
    assert (len(found), amd_smi.address_of(found[0])) == (expect["gpus"], expect["gpu0_bdf"])
    assert (amd_smi.static(found[0])["market_name"], amd_smi.static(found[0])["vbios"]) == (None, None)


def test_version_capture(node_sample):
    text, expect = node_sample("amd-smi/version-rocm7.2.json")
    assert amd_smi.versions(amd_smi.parse_document(text)) == {
        "amd_smi": expect["amdsmi_library_version"],
        "rocm": expect["rocm_version"],
        "driver": expect["amdgpu_version"],
    }


def test_monitor_and_metric_captures(node_sample):
    text, expect = node_sample("amd-smi/radeon-monitor-rocm6.json")
    sample = amd_smi.monitor(amd_smi.records_of(text)[0])
    assert [sample[key] for key in ("power_w", "hotspot_c", "gfx_clock_mhz")] == [
        expect[key] for key in ("power_w", "hotspot_c", "gfx_clock_mhz")
    ]
    text, expect = node_sample("amd-smi/radeon-metric-sections-rocm7.json")
    counters = amd_smi.metric(amd_smi.records_of(text)[0])["counters"]
    assert counters["ecc_uncorrectable"] == expect["total_uncorrectable_count"]
    assert counters["pcie_replay"] is expect["replay_count"]


@pytest.mark.parametrize(
    "name",
    [
        "driver-not-loaded.txt",
        "list-rocm6.3.txt",
        "metric-pcie-rocm6.3.txt",
        "metric-throttle-rocm6.3.txt",
        "mi300x-monitor-ptumv-rocm6.1.txt",
        "mi300x-xgmi-rocm6.1.txt",
        "mi350x-monitor-putm-idle-rocm7.0.txt",
        "mi355x-overview-idle-rocm7.1.txt",
        "radeon-xgmi-unsupported-sentinels.txt",
    ],
)
def test_text_in_place_of_json_is_refused(node_sample, name):
    with pytest.raises(Unreadable, match="no whole JSON"):
        amd_smi.records_of(node_sample(f"amd-smi/{name}")[0])


def test_error_body_is_refused():
    with pytest.raises(Unreadable, match="not supported"):
        amd_smi.parse_document('{"error": "not supported", "code": -1}')


def test_advice_in_brackets_is_skipped():
    assert list(amd_smi.records_of('[WARNING] User is missing a group\n[\n {"gpu": 3}]')) == [3]


@pytest.mark.parametrize(
    ("value", "pages"), [("No bad pages found.", 0), ("N/A", None), ({"status": "x"}, 1), ([{}, {}], 2)]
)
def test_bad_page_shapes(value, pages):
    assert amd_smi.bad_pages({"retired": value})["bad_pages"]["retired"] == pages


@given(st.integers(0, 2**31), st.sampled_from([int, str, lambda count: {"value": count, "unit": ""}]))
def test_every_spelling_of_a_count_reads_the_same(count, spell):
    assert (
        amd_smi.metric({"ecc": {"total_uncorrectable_count": spell(count)}})["counters"]["ecc_uncorrectable"] == count
    )


@given(st.integers(0, 60))
def test_a_cut_document_is_never_read(length):
    text = json.dumps({"gpu_data": [{"gpu": 0, "ecc": {"total_uncorrectable_count": 0}}, {"gpu": 1}]}, indent=1)
    with pytest.raises(Unreadable):
        amd_smi.records_of(text[:length])


@given(st.dictionaries(st.sampled_from(KEYS), DOCUMENTS))
def test_any_record_gives_plain_facts(record):
    with contextlib.suppress(Unreadable):
        for found in amd_smi.records_of(json.dumps([{**record, "gpu": 0}])).values():
            facts = [read(found) for read in READERS]
            assert json.loads(json.dumps(facts, allow_nan=False)) == facts


NO_VERSIONS = [
    "N/A",
    "n/a",
    "",
    "AMDSMI_STATUS_FILE_ERROR - Error opening file",
    "2 | AMDSMI_STATUS_NOT_SUPPORTED - Feature not supported",
    "Could not find librocm-core.so.1",
    "Unable to detect ROCm installation, Unknown Error: 5",
    "unknown",
]


@pytest.mark.parametrize("text", NO_VERSIONS)
def test_what_stands_in_for_a_version_is_none(text):
    fields = ("amdsmi_library_version", "version", "rocm_version", "amdgpu_version")
    assert set(amd_smi.versions([dict.fromkeys(fields, text)]).values()) == {None}
    static = amd_smi.static({"ifwi": {"version": text, "part_number": text}})
    assert (static["vbios"], static["vbios_part_number"]) == (None, None)
    listed = [{"fw_id": "PM", "fw_version": text}, {"fw_id": "RLC", "fw_version": 43}]
    assert amd_smi.firmware({"fw_list": listed}) == {"firmware": {"RLC": "43"}, "firmware_unread": ["PM"]}


def test_the_reported_version_with_error_text(samples):
    document = amd_smi.parse_document((samples / "reports/smi-version-error-text.json").read_text())
    assert amd_smi.versions(document) == {"amd_smi": "26.2.2", "rocm": "7.2.1", "driver": None}


def test_the_keys_of_rocm_6_0():
    ras = {"ecc_block_state": [{"block": "UMC", "status": "ENABLED"}]}
    static = amd_smi.static({"vram": {"vram_size_mb": 196592}, "limit": {"current_power": 750_000_000}, "ras": ras})
    assert (static["vram_mib"], static["power_cap_w"], static["ecc_block_state"]) == (196592, 750, {"UMC": "ENABLED"})
    metric = amd_smi.metric({"ecc": {"total_uncorrectable": 0}, "ecc_block": {"UMC": {"uncorrectable": 2}}})
    assert (metric["counters"]["ecc_uncorrectable"], metric["ecc_blocks"]["UMC"]["uncorrectable"]) == (2, 2)


@given(st.permutations([list("UUD"), ["SELF", "U", "U"], ["N/A"] * 3, "N/A", None]), st.booleans())
def test_a_link_that_any_table_shows_down_is_down(views, as_one_document):
    tables = [[{"gpu": 0, "link_status": view}] for view in views]
    documents = [dict(zip("abcde", tables))] if as_one_document else tables
    text = "\nadvice\n".join(json.dumps(document, indent=1) for document in documents)
    assert amd_smi.xgmi_links(amd_smi.xgmi_records(text)[0])["xgmi_links"] == list("UUD")
    with pytest.raises(Unreadable, match="no whole JSON"):
        amd_smi.xgmi_records(text[:-1])


@pytest.mark.parametrize(("rate", "bandwidth"), [(65535, 4294836225), (2**32 - 1, 2**32 - 1), (0, 0), ("N/A", "N/A")])
def test_an_unsupported_xgmi_rate_is_none(rate, bandwidth):
    found = amd_smi.xgmi_links({"link_metrics": {"bit_rate": {"value": rate}, "max_bandwidth": {"value": bandwidth}}})
    assert (found["xgmi_rate_gbps"], found["xgmi_width"]) == (None, None)
