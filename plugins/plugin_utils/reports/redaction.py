"""Keeps the names of other nodes out of one node's bundle."""

from __future__ import annotations

import re
from collections.abc import Collection

OTHER_NODE = "[another node]"
_NAME_LIKE = re.compile(r"[\w-]+(?:\.[\w-]+)*")


class NodeNames:
    def __init__(self, hosts: Collection[str]) -> None:
        self.usual = {host for host in hosts if _NAME_LIKE.fullmatch(host)}
        self.unusual = sorted(set(hosts) - self.usual, key=len, reverse=True)

    def without_others(self, text: str, own: str) -> str:
        for host in self.unusual:
            if host not in own:
                text = text.replace(host, OTHER_NODE)
        return _NAME_LIKE.sub(lambda word: OTHER_NODE if word[0] != own and word[0] in self.usual else word[0], text)
