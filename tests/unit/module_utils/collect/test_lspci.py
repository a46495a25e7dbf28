import struct

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.lspci import (
    DEVICE_ERRORS,
    SPEEDS_GTS,
    decode_config,
    parse_lspci,
)
from hypothesis import given
from hypothesis import strategies as st

HEADER = "05:00.0 Processing accelerators: Device\n"


@pytest.mark.parametrize("name", ["mi350x-devsta-lnksta.txt", "mi300x-devsta-lnksta-no-ok-suffix.txt"])
def test_the_guides_own_captures(node_sample, name):
    text, expect = node_sample(f"lspci/{name}")
    blocks = text.split("DevSta:")[1:]
    devices = parse_lspci("".join(f"{bus:02x}:00.0 GPU\n\tDevSta:{block}\n" for bus, block in enumerate(blocks)))
    healthy = {"errors": [], "speed_gts": expect["speed_gts"], "width": expect["width"]}
    assert list(devices.values()) == [healthy] * expect["gpus"]


def test_fatal_in_devctl_or_inside_nonfatal_is_not_fatal(node_sample):
    text, expect = node_sample("lspci/mi50-vvv-excerpt.txt")
    assert parse_lspci(text)["0000:19:00.0"] == {
        "errors": ["CorrErr", "UnsupReq"],
        "speed_gts": expect["speed_gts"],
        "width": 16,
    }
    errors = parse_lspci(node_sample("lspci/bridge-nonfatal-only-vvv.txt")[0])["0000:02:00.0"]["errors"]
    assert errors == ["CorrErr", "NonFatalErr", "UnsupReq"]


def test_fault_captures(node_sample):
    text, expect = node_sample("lspci/fatalerr-excerpt.txt")
    device = parse_lspci(HEADER + text)["0000:05:00.0"]
    assert ("FatalErr" in device["errors"], device["speed_gts"], device["width"]) == (
        True,
        expect["speed_gts"],
        expect["width"],
    )
    text, expect = node_sample("lspci/switch-port-speed-downgraded-vvv.txt")
    assert parse_lspci(text)["0000:" + expect["bdf"]]["speed_gts"] == expect["speed_gts"]
    devices = parse_lspci(HEADER + node_sample("lspci/access-denied-and-rev-ff-excerpt.txt")[0])
    assert devices == {"0000:05:00.0": {}, "0000:07:05.4": {"responding": False}}


def test_chain_and_list_captures(node_sample):
    text, expect = node_sample("lspci/other-vendor-gpu-chain-vvv.txt")
    devices = parse_lspci(text)
    assert [address[5:] for address in devices] == expect["devices"]
    assert {(device["speed_gts"], device["width"], "FatalErr" in device["errors"]) for device in devices.values()} == {
        (32, 16, False)
    }
    text, expect = node_sample("lspci/mi350x-list.txt")
    assert len(parse_lspci(text)) == expect["count"]


@given(
    st.integers(0, 15),
    st.sampled_from(sorted(SPEEDS_GTS)),
    st.integers(0, 32),
    st.sampled_from(["", " (ok)", " (downgraded)"]),
)
def test_text_and_registers_agree(error_bits, speed, width, mark):
    config = bytearray(256)
    config[0x34], config[0x40:0x42], config[0x64] = 0x40, b"\x01\x64", 0x10
    struct.pack_into("<H6xH", config, 0x6E, error_bits, width << 4 | speed)
    flags = " ".join(name + "-+"[error_bits >> bit & 1] for bit, name in enumerate(DEVICE_ERRORS))
    link = f"Speed {SPEEDS_GTS[speed]:g}GT/s{mark}, Width x{width}{mark}"
    text = f"{HEADER}\t\tDevCtl:\tFatalErr+\n\t\tDevSta:\t{flags}\n\t\tLnkSta:\t{link}\n"
    assert parse_lspci(text + "\t\tLnkSta2: Speed 1GT/s, Width x1\n")["0000:05:00.0"] == decode_config(bytes(config))


@given(st.binary(max_size=64))
def test_what_a_user_may_read_shows_no_link(config):
    config = config[:0x34] + b"\x40" + config[0x35:]
    assert "speed_gts" not in decode_config(config)
