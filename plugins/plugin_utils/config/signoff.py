"""The `signoff_*` variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..model import values
from ..model.values import BadInput, within
from .variables import local_path

PREFIX = "signoff_"


def _path(value: object) -> Path:
    return Path(local_path(value))


def _file(value: object) -> Path:
    if not (path := _path(value)).is_file():
        raise BadInput(f"{path} is not a file")
    return path


def _signer(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.@+-]{0,199}", name := values.text(value)):
        raise BadInput(
            f"expected one word, as in an allowed signers file, such as buyer@example.com; got {name[:80]!r}"
        )
    return name


def _one_line(value: object) -> str:
    if not (line := values.text(value)).isprintable() or len(line) > 200:
        raise BadInput("expected one line of up to 200 characters")
    return line


def _order_number(value: object) -> str:
    if isinstance(value, (int, float)):
        raise BadInput(f"put it in quotes: YAML reads 0012 as 10, and this one as {value}")
    return _one_line(value)


@dataclass(frozen=True)
class SignoffOptions:
    file: Path
    key: Path | None = None
    signer: str = ""
    allowed_signers: Path | None = None
    expected_signers: list[str] = field(default_factory=list)
    buyer: str = ""
    vendor: str = ""
    order_number: str = ""
    accepted_only: bool = False


_CONVERTERS: dict[str, Callable[[object], Any]] = {
    "file": _path,
    "key": _file,
    "signer": _signer,
    "allowed_signers": _file,
    "expected_signers": values.list_of(_signer, commas=True),
    "buyer": _one_line,
    "vendor": _one_line,
    "order_number": _order_number,
    "accepted_only": values.flag,
}


def read_signoff_options(given: Mapping[str, object], required: tuple[str, ...]) -> SignoffOptions:
    """`given` holds every variable with the prefix, so that a misspelt one is noticed."""
    known = [PREFIX + name for name in _CONVERTERS]
    named = {values.known_name(name, known, "variable"): it for name, it in given.items() if it not in (None, "")}
    if missing := [PREFIX + name for name in ("file", *required) if PREFIX + name not in named]:
        raise BadInput(f"set {' and '.join(missing)}")
    return SignoffOptions(
        **{(short := name.removeprefix(PREFIX)): within(name, _CONVERTERS[short], it) for name, it in named.items()}
    )
