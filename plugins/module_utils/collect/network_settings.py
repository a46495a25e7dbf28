"""Reads the NICs with their settings and cables."""

from __future__ import annotations

from .reading import Reading


def collect_network(reading: Reading) -> None:
    reading.facts["network"] = {}
