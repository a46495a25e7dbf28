"""What the readers of the network share."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...base.machine import Unreadable
from ..reading import Reading

NOT_ON_THIS_NODE = {
    "Operation not supported": "the driver does not answer {}",
    "unable to connect to socket": "no lldpd answers {}",
}


class Port(NamedTuple):
    device: str
    pci_address: str
    vendor: str | None
    number: int | None
    netdev: str
    addresses: dict[str, str]
    """Its routable IP addresses, each with its interface, which may be a VLAN."""


class Absent(Unreadable):
    """The node does not have the program or the file. That is no sign of a fault."""


def ask(reading: Reading, argv: Sequence[str]) -> str:
    if not reading.machine.which(argv[0]):
        raise Absent(f"{argv[0]} is not installed")
    try:
        return reading.command(argv)
    except Unreadable as problem:
        if words := next((words for words in NOT_ON_THIS_NODE if words in str(problem)), None):
            raise Absent(NOT_ON_THIS_NODE[words].format(argv[0])) from problem
        raise


@contextlib.contextmanager
def json_from(reading: Reading, argv: Sequence[str]) -> Iterator[Any]:
    """JSON of another shape than the body expects is as unreadable as none."""
    text = ask(reading, argv)
    try:
        yield json.loads(text)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Unreadable(f"the output of `{' '.join(argv)}` is not understood ({error!r})") from error
