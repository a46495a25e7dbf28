import struct

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.gpu_metrics import parse_gpu_metrics
from hypothesis import given
from hypothesis import strategies as st

# A type's number in a tag is its place in this text.
TYPES = "BbHhIiQq"
OTHER_ENTRIES = st.lists(st.tuples(st.integers(20, 1023), st.sampled_from(TYPES), st.integers(0, 9)), max_size=5)


def figures(table):
    found = parse_gpu_metrics(table)
    return found["xgmi_rate_gbps"], found["xgmi_width"]


def tagged(id_, kind, *values):
    return struct.pack(f"<Q{len(values)}{kind}", 7 << 24 | TYPES.index(kind) << 20 | id_ << 10 | len(values), *values)


# The sizes and offsets that a C compiler gives for the kernel's structures.
@pytest.mark.parametrize(("revision", "size", "offset"), [(4, 288, 52), (5, 360, 116), (6, 1664, 64), (8, 3872, 72)])
def test_fixed_tables(revision, size, offset):
    table = bytearray(struct.pack("<HBB", size, 1, revision).ljust(size, b"\xff"))
    assert figures(table) == (None, None)
    struct.pack_into("<HH", table, offset, 16, 32)
    assert figures(table) == (32, 16)
    table[2] = 2
    assert (parse_gpu_metrics(table)["version"], figures(table)) == (f"2.{revision}", (None, None))


def test_a_port_that_is_down_is_told_from_one_that_is_not_in_use():
    ports = (0xFFFF, 1, 0, 1, 1, 0, 1, 1)
    fixed = (struct.pack("<HBB", 3872, 1, 8).ljust(264, b"\xff") + struct.pack("<8H", *ports)).ljust(3872, b"\0")
    with_tags = struct.pack("<HBBi", 0, 1, 9, 1) + tagged(31, "H", *ports)
    assert [parse_gpu_metrics(table)["xgmi_links_down"] for table in (fixed, with_tags)] == [2, 2]


@given(OTHER_ENTRIES, OTHER_ENTRIES, st.integers(1, 20))
def test_a_tagged_table_is_read_wherever_the_figures_are_and_never_when_cut(before, after, cut):
    first, last = ([tagged(id_, kind, *[1] * count) for id_, kind, count in part] for part in (before, after))
    entries = [*first, tagged(18, "H", 16), tagged(19, "I", 38), *last]
    table = struct.pack("<HBBi", 0, 1, 9, len(entries)) + b"".join(entries)
    assert (figures(table), figures(table[:-cut])) == ((38, 16), (None, None))


@given(st.integers(0, 12), st.binary(max_size=200))
def test_any_bytes_give_a_version(revision, rest):
    assert parse_gpu_metrics(bytes([0, 0, 1, revision]) + rest)["version"] == f"1.{revision}"
    assert parse_gpu_metrics(rest[:3]) is None
