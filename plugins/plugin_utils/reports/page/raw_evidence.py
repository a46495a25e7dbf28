"""The raw text that travels inside report.html. What does not fit is linked instead."""

from __future__ import annotations

import base64
import zlib

from ...model.checks import PASS, WORST_FIRST
from ...records.run import Damaged, Evidence
from ..view import View
from .node_page import listed_evidence

MOST_EMBEDDED_BYTES = 2 << 20
MOST_BYTES_OF_A_FILE = 400_000


def _shortened(text: bytes) -> bytes:
    if len(text) <= MOST_BYTES_OF_A_FILE:
        return text
    half = MOST_BYTES_OF_A_FILE // 2
    return b"%s\n===== [%d bytes are left out here; the file has them]\n%s" % (
        text[:half],
        len(text) - 2 * half,
        text[-half:],
    )


def _by_importance(view: View) -> list[Evidence]:
    """What a failure rests on first, then what passes rest on, then the history."""
    rank: dict[str, int] = {}
    for node in view.nodes:
        for result in node.results:
            if result.evidence:
                path = result.evidence.path
                rank[path] = min(WORST_FIRST.index(result.status), rank.get(path, WORST_FIRST.index(PASS)))
    pieces = [piece for node in view.nodes for piece in listed_evidence(node) if not piece.damage]
    return sorted(pieces, key=lambda piece: rank.get(piece.path, len(WORST_FIRST)))


def embedded_texts(view: View) -> dict[str, str]:
    """By the evidence's path, deflated and in base64."""
    texts, room = {}, MOST_EMBEDDED_BYTES
    for piece in _by_importance(view):
        try:
            text = view.read(piece, piece.path.rpartition("/")[2].removesuffix(".json") + ".txt")
        except Damaged:
            continue  # Some evidence has no raw text.
        packed = base64.b64encode(zlib.compress(_shortened(text), 4)).decode()
        room -= len(packed)
        if room < 0:
            break
        texts[piece.path] = packed
    return texts
