"""verdict.json is laid out in lines, so that a later run can take one node out of it without parsing the fleet."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from ...module_utils.base.machine import Facts
from .run import Damaged, Run


def in_lines(value: object, depth: int = 0) -> Iterator[str]:
    """JSON with a line for each check, GPU or figure. `indent` turns off the C encoder, which a large fleet needs."""
    margin = "\n" + " " * depth
    if depth >= 4 or not value or isinstance(value, str) or not isinstance(value, Iterable):
        yield json.dumps(value)
    elif isinstance(value, dict):
        for position, (key, item) in enumerate(value.items()):
            yield f"{',' if position else '{'}{margin} {json.dumps(key)}: "
            yield from in_lines(item, depth + 1) if depth < 1 else ["".join(in_lines(item, depth + 1))]
        yield margin + "}"
    else:
        yield "["
        yield from (f"{',' if position else ''}{margin} {json.dumps(item)}" for position, item in enumerate(value))
        yield margin + "]"


class EarlierVerdict:
    """A JSON string holds no line break, so no text from a node can pass for a margin."""

    def __init__(self, content: bytes) -> None:
        if not content.endswith(b"\n}"):  # Format 1 has one line. One that was cut short raises ValueError.
            content = "".join(in_lines(json.loads(content))).encode()
        self._content, self._spans = content, dict[str, tuple[int, int]]()
        end = content.index(b'\n "nodes": {')
        while (line := content.index(b"\n", end + 1)) and content.startswith(b'\n  "', line):
            start = content.index(b"{\n", line)
            end = content.index(b"\n  }", start) + 3
            self._spans[json.loads(content[line : start - 2])] = start, end + 1

    @classmethod
    def of(cls, run: Run) -> EarlierVerdict | None:
        """An interrupted run may have no whole one, and record.integrity answers for an altered one."""
        try:
            return cls(run.read("verdict.json"))
        except (Damaged, ValueError):
            return None

    @property
    def hosts(self) -> Iterable[str]:
        return self._spans.keys()

    def node(self, host: str, with_text: bytes = b"{") -> Facts:
        """Empty for a host that it lacks, or whose entry lacks that text."""
        start, end = self._spans.get(host, (0, 0))
        return json.loads(self._content[start:end]) if self._content.find(with_text, start, end) >= 0 else {}

    def cluster(self) -> Facts:
        start = self._content.index(b"{", self._content.index(b'\n "cluster": '))
        cluster: Facts = json.loads(self._content[start : self._content.index(b"\n }", start) + 3])
        return cluster
