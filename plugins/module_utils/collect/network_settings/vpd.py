"""A PCI card's Vital Product Data, which holds what is printed on its label."""

from __future__ import annotations

from collections.abc import Callable

NAME_TAG, READ_ONLY_TAG, END_TAG = 0x82, 0x90, 0x78
NAME, PART_NUMBER, SERIAL = "name", "PN", "SN"


def _text(data: bytes) -> str:
    return data.decode("ascii", "replace").strip(" \0\ufffd")


def parse_vpd(data: bytes) -> dict[str, str]:
    """The product's name, and the read-only fields by keyword. A field that is cut short is left out."""
    fields, at = {}, 0
    while data[at : at + 1] and data[at] & 0x80:
        size = int.from_bytes(data[at + 1 : at + 3], "little")
        tag, body, at = data[at], data[at + 3 : at + 3 + size], at + 3 + size
        if tag == NAME_TAG and len(body) == size:
            fields[NAME] = _text(body)
        while tag == READ_ONLY_TAG and len(body) >= 3 and len(body) >= 3 + body[2]:
            fields[_text(body[:2])], body = _text(body[3 : 3 + body[2]]), body[3 + body[2] :]
    return {name: value for name, value in fields.items() if value}


def masked_vpd(data: bytes, mask: Callable[[str], str]) -> bytes:
    """With only the fields that are read. Makers repeat the serial in their own fields."""
    fields = {name: mask(value).encode("ascii", "replace")[:255] for name, value in parse_vpd(data).items()}
    kept = b"".join(
        key.encode() + bytes([len(fields[key])]) + fields[key] for key in (PART_NUMBER, SERIAL) if key in fields
    )
    resources = ((NAME_TAG, fields.get(NAME, b"")), (READ_ONLY_TAG, kept))
    return b"".join(bytes([tag]) + len(body).to_bytes(2, "little") + body for tag, body in resources) + bytes([END_TAG])
