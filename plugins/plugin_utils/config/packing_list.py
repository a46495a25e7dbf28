"""Reads a packing list as a spreadsheet saves it."""

from __future__ import annotations

import csv
import difflib
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..checks.order.rows import EACH, KINDS, TOTAL, Row, serial_key
from ..model.values import BadInput, known_name, within

MAX_ROWS, MAX_CELL, MAX_QUANTITY, MAX_TITLE_ROWS = 100_000, 200, 1_000_000, 50
SEPARATORS = ",;\t|"
COLUMNS = {
    "host": ("host", "hostname", "node"),
    "group": ("group",),
    "part": ("part",),
    "quantity": ("quantity", "qty"),
    "model": ("model",),
    "serial": ("serial", "serialnumber", "serialno", "sn"),
}
_COLUMN_OF = {spelling: name for name, spellings in COLUMNS.items() for spelling in spellings}
_GROUPED = re.compile(r"[0-9]{1,3}(?:[,.' ][0-9]{3})+")
_QUANTITY = re.compile(rf"({_GROUPED.pattern}|[0-9]+)(?:[.,]0{{1,2}})? ?({EACH}|{TOTAL}|)")
_NO_CRITERION = re.compile(
    r".*\b(?:price|cost|currency|notes?|comments?|remarks?|date|warranty)\b.*|slot|line|pos\.?|no\.?|#|vendor|supplier",
    re.I,
)
_SUM = re.compile("(?:grand |sub-?)?(?:totals?|sum):?", re.I)
_EXPONENT = re.compile(r"[0-9]+(?:[.,][0-9]+E\+?|E\+)[0-9]+", re.I)


def _cell(typed: str) -> str:
    """Without the marks that keep a cell text: a leading apostrophe, or ="..."."""
    text = " ".join(unicodedata.normalize("NFKC", typed.replace("\N{TRADE MARK SIGN}", " ")).split()).removeprefix("'")
    return quoted[1] if (quoted := re.fullmatch('="(.*)"', text)) else text


def _headings(cells: Sequence[str]) -> list[str | None]:
    return [_COLUMN_OF.get(re.sub("[^a-z]", "", cell.lower())) for cell in cells]


def _records(text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """With the number that a spreadsheet gives each row."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        yield from enumerate(reader, 1)
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num}: {error}") from None


def _table(text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, and the rows below it. The separator is the one that makes a header of some row."""
    for separator in SEPARATORS:
        for number, cells in _records(text, separator, strict=False):
            headings = _headings(cells)
            if "part" in headings and {"quantity", "model", "serial"} & set(headings):
                _check_header(number, cells)
                # Strictly, or a quote that is never closed would swallow the rows after it.
                return cells, (record for record in _records(text, separator, strict=True) if record[0] > number)
            if number > MAX_TITLE_ROWS:
                break
    raise BadInput("no header was found. It needs the column part, and quantity, model or serial. Save it as CSV UTF-8")


def _check_header(number: int, cells: Sequence[str]) -> None:
    """A heading that is misspelt would drop its criteria without a word."""
    headings = _headings(cells)
    for cell, heading in zip(cells, headings):
        if heading and headings.count(heading) > 1:
            raise BadInput(f"row {number}: the column {heading} is given twice")
        for name in (name for name in COLUMNS if not heading and name not in headings):
            if name in cell.lower() or difflib.get_close_matches(cell.strip().lower(), [name], cutoff=0.8):
                raise BadInput(
                    f"row {number}: unknown column '{cell[:80]}'. Call it '{name}', or something unlike that"
                )


def _doubtful_columns(header: Sequence[str]) -> dict[int, str]:
    """By position, why each must be empty: while one of our columns is missing, an unknown one may stand for it."""
    headings = _headings(header)
    lacking = " or ".join(name for name in COLUMNS if name != "group" and name not in headings)
    advice = f"may hold the {lacking}. Rename it if so. Otherwise delete it, or add those columns empty"
    return {
        at: f"the unknown column {at + 1}, '{cell[:80]}', {advice}"
        for at, (cell, heading) in enumerate(zip(header, headings))
        if lacking and not heading and not _NO_CRITERION.fullmatch(cell.strip())
    }


def _quantity(typed: str) -> tuple[int | None, str]:
    if not typed:
        return None, ""
    match = _QUANTITY.fullmatch(typed.lower())
    if not match or (number := int(re.sub("[^0-9]", "", match[1]))) > MAX_QUANTITY:
        raise BadInput(f"expected a whole quantity up to {MAX_QUANTITY}, such as 8, 8 {EACH} or 64 {TOTAL}: '{typed}'")
    if re.fullmatch("[0-9]+[.,]000", match[1]):
        raise BadInput(f"the quantity {match[1]} may be {number // 1000} or {number}. Write one of those")
    return number, match[2]


def _serial(typed: str) -> str:
    if _EXPONENT.fullmatch(typed):
        raise BadInput(
            f"the serial {typed} has lost its digits in a spreadsheet. Format the column as text, and enter it again"
        )
    number = re.sub(r"[.,]0{1,2}\Z", "", typed)  # As a column of numbers is formatted.
    return re.sub("[^0-9]", "", number) if number.isdecimal() or _GROUPED.fullmatch(number) else typed


def _row(number: int, cells: Mapping[str, str]) -> Row:
    if long := [name for name, cell in cells.items() if len(cell) > MAX_CELL]:
        raise BadInput(f"{long[0]} is longer than {MAX_CELL} characters")
    if "\ufffd" in "".join(cells.values()):
        raise BadInput("it is not UTF-8. Save the file as CSV UTF-8")
    kind = known_name(cells["part"].lower().removesuffix("s"), KINDS, "part")
    (quantity, per), serial = _quantity(cells["quantity"]), _serial(cells["serial"])
    if quantity is None and not cells["model"] and not serial:
        raise BadInput("it gives no quantity, model or serial")
    if serial and quantity not in (None, 1):
        raise BadInput(f"a serial names one part, but the quantity is {quantity}. Give each serial a row of its own")
    if cells["model"] and not any(map(str.isalnum, cells["model"])):
        raise BadInput(f"the model '{cells['model']}' has no letter or digit. Leave the cell empty for any model")
    host, group = cells["host"], "" if cells["host"] else cells["group"]
    return Row(
        row=number, host=host, group=group, part=kind, quantity=quantity, per=per, model=cells["model"], serial=serial
    )


def _orders_nothing(record: Sequence[str], cells: Mapping[str, str]) -> bool:
    """An empty row, a note, or a sum of the rows above."""
    label = next(filter(None, map(str.strip, record)), "")
    is_sum = bool(_SUM.fullmatch(label)) and cells["part"] in ("", label)
    return is_sum or not any(cells[name] for name in ("part", "quantity", "model", "serial"))


def parse_packing_list(data: bytes) -> list[Row]:
    if b"\0" in data:
        raise BadInput("it is a workbook, or not UTF-8. Save it as CSV UTF-8")
    header, records = _table(data.decode("utf-8-sig", "replace"))
    headings, doubtful = _headings(header), _doubtful_columns(header)
    rows: list[Row] = []
    listed: dict[tuple[str, str], int] = {}
    for number, record in records:
        cells = dict.fromkeys(COLUMNS, "") | {name: _cell(it) for name, it in zip(headings, record) if name}
        if _orders_nothing(record, cells) or _headings(record) == headings:
            continue
        if any(map(str.strip, record[len(headings) :])):
            raise BadInput(f"row {number} has more cells than the header. Put quotes around a cell with a separator")
        for refusal in (text for at, text in doubtful.items() if at < len(record) and record[at].strip()):
            raise BadInput(f"row {number}: {refusal}")
        if len(rows) == MAX_ROWS:
            raise BadInput(f"it has more than {MAX_ROWS} rows")
        rows.append(row := within(f"row {number}", partial(_row, number), cells))
        if row["serial"] and (first := listed.setdefault((row["part"], serial_key(row["serial"])), number)) != number:
            raise BadInput(f"row {number}: the serial {row['serial']} is in row {first} too")
    if not rows:
        raise BadInput("it has no row below its header")
    return rows
