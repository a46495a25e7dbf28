"""The readers of cards, QoS, routes and LLDP. tests/system/test_network.py holds the last two to the real programs."""

import contextlib
import gzip
import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.capture.take import take_capture
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.network_settings import qos
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.network_settings.adapters import parse_module
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.network_settings.vpd import (
    masked_vpd,
    parse_vpd,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.nics import gather_nics, links_lost
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.fleet import write_node
from extensions.simulator.subjects.nics import FRONT_END, address_of, netdev_of
from extensions.simulator.subjects.pci import DEVICES
from tests.support import facts_of

PARSERS = {"pollara": qos.parse_nicctl_qos, "broadcom": qos.parse_niccli_qos, "connectx": qos.parse_mlnx_qos}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    return {make: write_node(tmp_path_factory.mktemp(make), nic=make) for make in PARSERS}


def settings_of(node, device="bnxt_re3"):
    return gather_nics(Machine(node.root))["settings"][device]


def script(node, path, body):
    node.write(path, f"#!/bin/sh\n{body}", 0o755)


def test_every_card_is_listed_with_its_label_and_its_transceiver(nodes):
    network = facts_of(nodes["broadcom"], ["network"])["network"]
    cards = {card["slot"]: card for card in network["adapters"]}
    assert len({card["serial"] for card in cards.values()}) == 9 and "Thor2" in cards["bnxt_re3"]["model"]
    assert cards["bnxt_re3"]["part_number"] == "BCM957608-P1400GDF00"
    assert [slot for slot, card in cards.items() if not card["beside_gpu"]] == ["mlx5_bond_0"]
    assert {module["slot"] for module in network["transceivers"]} == set(cards)


def test_a_card_without_label_driver_or_module_is_still_listed(node):
    for address in (address_of(0), FRONT_END):
        node.remove(f"{DEVICES}/{address}/vpd")
    node.remove(f"{DEVICES}/{FRONT_END}/infiniband")
    node.remove("sim/modules/eth0")
    info = {"info": {f"pci/{address_of(0)}": {"driver": "ionic", "serial_number": "FPL25330001"}}}
    script(node, "usr/sbin/devlink", f"echo '{json.dumps(info)}'")
    facts = facts_of(node, ["network"])
    cards = {card["slot"]: (card["model"], card["serial"]) for card in facts["network"]["adapters"]}
    assert cards["bnxt_re3"] == ("Broadcom Thor2 BCM57608", "FPL25330001") and cards[FRONT_END] == ("15b3:101d", None)
    assert len(facts["network"]["transceivers"]) == 8 and list(facts["unreadable"]) == ["network.transceivers.eth0"]


@given(st.data())
def test_a_label_that_is_cut_short_gives_no_wrong_field(nodes, data):
    whole = (nodes["connectx"] / f"{DEVICES}/{address_of(0)}/vpd").read_bytes()
    assert parse_vpd(whole[: data.draw(st.integers(0, len(whole)))]).items() <= parse_vpd(whole).items()


@given(st.binary(max_size=80), st.sampled_from([b"", b"\x82\x02\x00ab\x90\x40\x00SN"]))
def test_a_masked_label_keeps_only_what_is_read(noise, start):
    assert set(parse_vpd(masked_vpd(start + noise, lambda _text: "x")).values()) <= {"x"}


@given(st.from_regex(r"[A-Z0-9][A-Z0-9 :-]{0,14}[A-Z0-9]", fullmatch=True))
def test_a_module_s_serial_is_taken_whole(serial):
    assert parse_module(f"\t{'Vendor OUI':<41} : 00:02:c9\n\t{'Vendor SN':<41} : {serial}  \n") == {"SN": serial}


@pytest.mark.parametrize("make", PARSERS)
@given(data=st.data())
def test_damaged_qos_output_never_adds_a_lossless_priority(nodes, make, data):
    whole = nodes[make].read(f"sim/qos/{nodes[make].listdir('sim/qos')[0]}")
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(whole))] * 2)))
    assert PARSERS[make](whole)["lossless"] == [3]
    with contextlib.suppress(Unreadable):
        assert set(PARSERS[make](whole[:start] + "?" + whole[end:])["lossless"]) <= {3}


@given(st.text(max_size=60))
def test_other_text_is_not_taken_for_qos(text):
    for parse in (*PARSERS.values(), qos.parse_nicctl_dcqcn, qos.parse_niccli_list):
        with pytest.raises(Unreadable):
            parse(text)


def test_an_old_niccli_is_asked_in_its_own_spelling(node):
    node.replace("usr/bin/niccli", "--list_devices", "--listdev")
    node.replace("usr/bin/niccli", "--dev)", "-dev)")
    assert settings_of(node)["qos"]["priorities"][26] == 3


@pytest.mark.parametrize("pairs", ["[[26,3],[48,7]]", '[[26,3," "],[48,7," "]]'], ids=["new", "old iproute2"])
def test_without_the_maker_s_tool_the_kernel_is_asked(node, pairs):
    node.remove("usr/bin/niccli")
    pfc = json.dumps({"pfc_cap": 1, "prio_pfc": [priority == 3 for priority in range(8)]})
    script(node, "usr/sbin/dcb", f"""case $2 in pfc) echo '{pfc}';; *) echo '{{"dscp_prio":{pairs}}}';; esac""")
    found = settings_of(node)["qos"]
    assert (found["lossless"], found["priorities"][26], found["priorities"][24]) == ([3], 3, 0)


@pytest.mark.parametrize(
    ("program", "body", "key", "where"),
    [
        ("usr/bin/niccli", "exit 3", "qos", "unreadable"),
        ("usr/bin/niccli", "echo usage", "qos", "unreadable"),
        ("usr/sbin/ip", "echo '[{}, 7]'", "routes", "unreadable"),
        ("usr/sbin/lldpcli", "echo {}", "neighbors", "unreadable"),
        ("usr/sbin/lldpcli", "echo unable to connect to socket /run/lldpd.socket >&2; exit 1", "neighbors", "absent"),
    ],
)
def test_a_program_that_fails_is_told_from_one_that_is_not_there(node, program, body, key, where):
    script(node, program, body)
    found = settings_of(node)
    assert key not in found and list(found[where]) == [key]


def test_a_folder_that_was_made_in_configfs_is_taken_away_again(node):
    node.remove("sys/kernel/config/bnxt_re/bnxt_re3")
    assert "congestion_control" in settings_of(node)["absent"]
    assert node.listdir("sys/kernel/config/bnxt_re") == [f"bnxt_re{number}" for number in "0124567"]


def test_a_capture_names_no_switch_and_no_rail_s_address(nodes):
    packed = take_capture(Machine(nodes["broadcom"].root), "salt", [], 60, may_load_driver=False)
    text = gzip.decompress(packed).decode(errors="replace")
    assert (
        '"chassis"' in text and [it for it in ("leaf-1-", "02:1c:73", "10.3.0.1", "NC26", "TX26") if it in text] == []
    )


def test_an_interface_that_was_switched_off_has_lost_no_link(node):
    node.write(f"{netdev_of(0)}/flags", "0x1002")
    node.write(f"{netdev_of(1)}/flags", "0x1003")
    counts = links_lost(Machine(node.root))
    assert "bnxt_re3" not in counts and counts["bnxt_re2"] == 1
