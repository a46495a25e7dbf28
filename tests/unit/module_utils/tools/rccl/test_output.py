import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.output import (
    as_records,
    halves,
    parse_output,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.request import (
    Request,
    parse_size,
    size_argument,
)
from hypothesis import given
from hypothesis import strategies as st

from tests.rccl_tables import HEADER, table


def indexed_values(text):
    output = parse_output(text)
    rows, cells = output.rows, list(halves(output.rows))
    last = rows[-1] if rows else {}
    in_place, out_of_place = last.get("in_place") or {}, last.get("out_of_place") or {}
    at_8_gib = [row["in_place"]["busbw_gbps"] for row in rows if row["size_bytes"] == 8 << 30]
    unchecked = sum(cell["wrong"] is None for cell in cells)
    return {
        "rows": len(rows),
        "records": len(cells),
        "rank_lines": len(output.ranks),
        "hosts": len(output.hosts),
        "largest_size": last.get("size_bytes"),
        "redop": last.get("redop"),
        "busbw_out_of_place": out_of_place.get("busbw_gbps"),
        "busbw_in_place": in_place.get("busbw_gbps"),
        "algbw_in_place": in_place.get("algbw_gbps"),
        "busbw_in_place_at_8GiB": at_8_gib[0] if at_8_gib else None,
        "wrong_total": output.wrong_values,
        "wrong_na_cells": unchecked,
        "wrong_na": unchecked,
        "records_with_wrong": sum(bool(cell["wrong"]) for cell in cells),
        "wrong_at": {
            str(row["size_bytes"]): counts for row in rows if any(counts := [half["wrong"] for half in halves([row])])
        },
        "size_zero_rows": sum(not row["size_bytes"] for row in rows),
        "size_zero_records": len(list(halves([row for row in rows if not row["size_bytes"]]))),
        "footer_present": bool(output.footers),
        "avg_busbw": output.average_busbw_gbps,
        "out_of_bounds": output.out_of_bounds,
        "first_row_extra": [rows[0].get(key) for key in ("algorithm", "protocol", "channels")] if rows else None,
        "name": output.program,
        "ranks": output.rank_count,
    }


def test_every_capture_gives_its_indexed_values(samples):
    entries = json.loads((samples / "fabric/index.json").read_text())
    entries = [entry for entry in entries if entry["file"].startswith("rccl-tests/")]
    assert len(entries) >= 20
    not_from_the_table = {"first_warn", "failing_host", "network", "valid_as_one_json_document"}
    for entry in entries:
        found = indexed_values((samples / "fabric" / entry["file"]).read_text())
        expected = {key: value for key, value in entry["expect"].items() if key not in not_from_the_table}
        assert {key: found[key] for key in expected} == expected, entry["file"]


@pytest.mark.parametrize(
    "intruder",
    ["gpu-0:71:80 [3] NCCL INFO Connected all rings\n", "\ngpu-0:71:80 [3] net.cc:9 NCCL WARN slow 12 34\n"],
)
def test_a_log_line_inside_a_row_changes_nothing(intruder):
    split = table().replace("sum -1  ", f"sum -1{intruder}  ").replace(" 0  ", f" 0{intruder}  ")
    assert parse_output(split).rows == parse_output(table()).rows


def test_line_ends_a_byte_order_mark_and_mpi_tags_change_nothing():
    tagged = "".join(f"[1,0]<stdout>:{line}\r\n" for line in table().splitlines())
    assert parse_output("\ufeff" + tagged.replace("sum -1", "sum -1[1,0]<stdout>:")) == parse_output(table())


def test_a_blank_operation_a_large_count_and_a_timestamp():
    (row,) = parse_output(HEADER + "64 16 float -1 9 1 2 1.04858e+06 8 3 4 N/A 2026-01-02 10:11:12").rows
    assert (row["redop"], row["root"], row["out_of_place"]["wrong"]) == ("", -1, 1048580)
    assert row["in_place"] == {"time_us": 8, "algbw_gbps": 3, "busbw_gbps": 4, "wrong": None}


@pytest.mark.parametrize("cell", ["inf", "nan", "-400", "4oo"])
def test_a_figure_that_is_no_measurement_breaks_the_row(cell):
    output = parse_output(HEADER + f"64 16 float sum -1 9 1 2 0 8 3 {cell} 0")
    assert (output.broken_rows, output.rows[0]["in_place"]) == (1, None)


def test_records_read_back_as_an_array_or_as_lines():
    rows = parse_output(table()).rows
    records = as_records(rows, "all_reduce", 1, 8)
    for text in (json.dumps(records, indent=1), "\n".join(map(json.dumps, records))):
        assert list(halves(parse_output(text).rows)) == list(halves(rows))
    assert parse_output(json.dumps(records)[:-30]).broken_rows == 1


@given(st.lists(st.one_of(st.text(max_size=30), st.sampled_from([*table().split(), "\n", HEADER, "{", "}"]))))
def test_no_text_makes_the_parser_raise(pieces):
    assert all(half["busbw_gbps"] >= 0 for half in halves(parse_output(" ".join(pieces)).rows))


@given(st.integers(1, 1 << 40))
def test_a_size_survives_the_command_line(size):
    assert parse_size(size_argument(size)) == size


def test_the_default_request_is_the_command_of_the_guide():
    assert " ".join(Request().arguments()) == "-b 8 -e 8G -f 2 -g 8"
