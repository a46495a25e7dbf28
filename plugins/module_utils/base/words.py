"""The base of every enum that is stored or returned as text."""

from __future__ import annotations

from enum import Enum


class Word(str, Enum):
    """`enum.StrEnum`, which Python 3.9 lacks. Ansible takes only plain text, so give it `.value`."""

    __str__ = str.__str__
    __format__ = str.__format__  # type: ignore[assignment]
