"""What the readers of the network share."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from ...base.machine import Unreadable
from ..reading import Reading


class Absent(Unreadable):
    """The node does not have the program or the file. That is no sign of a fault."""


def ask(reading: Reading, argv: Sequence[str]) -> str:
    if not reading.machine.which(argv[0]):
        raise Absent(f"{argv[0]} is not installed")
    return reading.command(argv)


@contextlib.contextmanager
def json_from(reading: Reading, argv: Sequence[str]) -> Iterator[Any]:
    """JSON of another shape than the body expects is as unreadable as none."""
    text = ask(reading, argv)
    try:
        yield json.loads(text)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Unreadable(f"the output of `{' '.join(argv)}` is not understood ({error!r})") from error
