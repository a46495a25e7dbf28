import csv
import io

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.order.rows import is_model
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.packing_list import parse_packing_list
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from hypothesis import given
from hypothesis import strategies as st

HEADER = "host,part,quantity,model,serial\n"


def read(text):
    rows = parse_packing_list(text if isinstance(text, bytes) else text.encode())
    return [(row["host"], row["part"], row["quantity"], row["model"], row["serial"]) for row in rows]


@given(
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    above=st.lists(
        st.sampled_from([[], ["Order 17; part 2, März"], ["", "", ""], ["Part", "of a delivery"]]), max_size=4
    ),
    case=st.sampled_from([str.upper, str.title, " {} ".format]),
    columns=st.permutations(range(6)),
)
def test_however_a_spreadsheet_saves_it(separator, line_end, encoding, quoting, above, case, columns):
    table = [
        list(map(case, ["host", "part", "quantity", "model", "serial", "price"])),
        ["node01", case("nvme"), "2", "PM9A3 3,84 TB; U.2", "", "1.200,00"],
        [""] * 6,
        ["", case("gpu"), "", "", "692517020434", ""],
    ]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*above, *([row[at] for at in columns] for row in table), []])
    expected = [("node01", "nvme", 2, "PM9A3 3,84 TB; U.2", ""), ("", "gpu", None, "", "692517020434")]
    assert read(file.getvalue().encode(encoding)) == expected


@given(st.binary(max_size=60) | st.text(',;"\n\0 1e+.gpu', max_size=40).map(lambda rest: (HEADER + rest).encode()))
def test_anything_else_is_read_or_refused(data):
    try:
        assert all(part == "gpu" for _host, part, *_rest in read(data))
    except BadInput as refusal:
        assert str(refusal)


@pytest.mark.parametrize(
    ("typed", "serial"),
    [
        ("'0042", "0042"),
        ('"=""692517020434"""', "692517020434"),
        ('"692,517,020,434"', "692517020434"),
        ("692517020434.00", "692517020434"),
        ("12E45678", "12E45678"),
    ],
)
def test_a_serial_that_has_all_its_digits_is_kept(typed, serial):
    assert read(f"{HEADER},dimm,,,{typed}")[0][4] == serial


@pytest.mark.parametrize("typed", ['"1,536"', "1.536", "1\N{NARROW NO-BREAK SPACE}536", "1536.00", "1536 Total"])
def test_a_quantity_may_be_formatted_and_summed_up(typed):
    assert read(f"{HEADER},dimm,{typed},,\nTotal,,1536,,") == [("", "dimm", 1536, "", "")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",gpu,8,,\n\n,gpu,1,,6.9E+11", r"row 4: the serial 6.9E\+11 has lost its digits"),
        (',gpu,1,,"6,92517E+11"', "row 2: the serial 6,92517E"),
        (",gpu,1,,7e+11", "row 2: the serial 7e"),
        (",gpus,2.5,,", "row 2: expected a whole quantity"),
        (",dimm,8.000,,", "may be 8 or 8000"),
        (",gpu,-1,,", "row 2: expected a whole quantity"),
        (",dim,24,,", "unknown part 'dim'. Did you mean 'dimm'"),
        (",,24,X,", "row 2: unknown part ''"),
        (",gpu,,,", "no quantity, model or serial"),
        (",gpu,8,,A1", "a serial names one part"),
        (",gpu,1,,a1\n,gpu,1,,A1", "row 3: the serial A1 is in row 2 too"),
        (",nvme,1,3,84 TB,S1", "row 2 has more cells than the header"),
        (",gpu,8,-,", "no letter or digit"),
        (',gpu,8,"MI355X,\n,cpu,2,,', "line 3: unexpected end of data"),
        (f",gpu,8,{'x' * 201},", "longer than 200"),
        ("", "no row below its header"),
    ],
)
def test_a_row_that_cannot_be_trusted_is_refused_by_its_number(rows, message):
    with pytest.raises(BadInput, match=message):
        read(HEADER + rows)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"part,quantity,seriall\ngpu,1,A", "unknown column 'seriall'"),
        (b"part,quantity,model name\ngpu,1,A", "unknown column 'model name'"),
        (
            b"Part,Model,Qty Ordered\ngpu,MI355X,8",
            "row 2: the unknown column 3, 'Qty Ordered', may hold the host or qu",
        ),
        (b"Host,Part,Qty,Model,Service Tag\nn1,server,1,X,A1", "'Service Tag', may hold the serial"),
        (b"Part,Part Number,Qty\nnvme,PM1743,4", "'Part Number', may hold"),
        (b"part,quantity,\ncpu,2,EPYC 9755", "column 3, '', may hold"),
        (b"part,qty,quantity\ngpu,1,1", "quantity is given twice"),
        ("part,model\ncpu,Xeon®".encode("cp1252"), "row 2: it is not UTF-8"),
        ("part,model\ncpu,Xeon".encode("utf-16"), "UTF-8"),
        (b"PK\3\4\x14\0", "it is a workbook"),
        (b"item,count\ngpu,8", "no header was found"),
    ],
)
def test_a_file_that_would_lose_criteria_is_refused(data, message):
    with pytest.raises(BadInput, match=message):
        read(data)


def test_a_column_that_cannot_hold_a_missing_criterion_is_passed_over():
    assert read("Line,Part,Qty,Unit price,Notes,Spare,\n1,gpu,8,9,late,,") == [("", "gpu", 8, "", "")]
    assert read("host,part,qty,model,serial,Description\n,gpu,8,,,fast") == [("", "gpu", 8, "", "")]


@pytest.mark.parametrize(
    ("ordered", "found", "same"),
    [
        ("epyc 9575f", "AMD EPYC 9575F 64-Core Processor", True),
        ("EPYC 9575", "AMD EPYC 9575F 64-Core Processor", False),
        ("Intel® Xeon Platinum 8592+", "INTEL(R) XEON(R) PLATINUM 8592+", True),
        ("Xeon 8592V", "INTEL(R) XEON(R) PLATINUM 8592+", False),
        ("ConnectX7", "MCX75310AAS-NEAT, ConnectX-7 HHHL", True),
        ("ConnectX-7", "ConnectX-6 Dx, 7 W", False),
        ("MZQL23T8HCLS", "SAMSUNG MZQL23T8HCLS-00A07", True),
        ("MI 355X", "AMD Instinct MI355X", True),
        ("3.84TB", "Micron 7450 3.84 TB", True),
        ("3.84TB", "Micron 7450 384 TB", False),
        ("36TB", "Solidigm 15.36TB", False),
    ],
)
def test_models_match_by_whole_words(ordered, found, same):
    assert is_model(ordered, found) == same
