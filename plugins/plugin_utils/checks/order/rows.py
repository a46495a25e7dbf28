"""A row of the packing list, and when its model and serial are those of a part."""

from __future__ import annotations

import functools
import re
from typing import TypedDict

KINDS = SERVER, CPU, DIMM, GPU, NIC, NVME, PSU = "server", "cpu", "dimm", "gpu", "nic", "nvme", "psu"
EACH, TOTAL = "each", "total"


class Row(TypedDict):
    """An empty cell is empty text. With neither a host nor a group, the row is for the whole delivery."""

    row: int
    host: str
    group: str
    part: str
    quantity: int | None
    per: str
    """EACH or TOTAL, where the quantity says so."""
    model: str
    serial: str


def serial_key(serial: str) -> str:
    """A spreadsheet drops the zeros before a number."""
    key = "".join(serial.upper().split())
    return key.lstrip("0") if key.isdecimal() else key


def _pieces(text: str) -> list[str]:
    return re.findall(
        r"(?:[^\W_]|(?<=[0-9])\.(?=[0-9]))+\+?",
        re.sub(r"\((?:r|tm)\)", " ", re.sub("(?<=[0-9]),(?=[0-9])", ".", text.casefold())),
    )


def model_key(model: str) -> str:
    return "".join(_pieces(model))


@functools.lru_cache(maxsize=4096)
def is_model(ordered: str, found: str) -> bool:
    """Every ordered word is in what the part calls itself, and whole: 9575 is not 9575F. Punctuation is ignored."""
    pieces = _pieces(found)[:60]
    runs = {"".join(pieces[start:end]) for start in range(len(pieces)) for end in range(start + 1, len(pieces) + 1)}
    words = list(filter(None, map(model_key, ordered.split())))
    return model_key(ordered) in runs or (bool(words) and runs.issuperset(words))


def describe(rows: list[Row], quantity: str = "") -> str:
    """Rows that are alike but for their quantities."""
    first, numbers = rows[0], ", ".join(str(row["row"]) for row in rows[:4]) + ", ..." * (len(rows) > 4)
    words = [quantity, first["part"], first["model"], first["serial"] and f"serial {first['serial']}"]
    return f"{' '.join(filter(None, words))} (row{'s' * (len(rows) > 1)} {numbers})"
