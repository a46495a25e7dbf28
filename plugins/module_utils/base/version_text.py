"""Tells a version from what tools and firmware print in its place."""

from __future__ import annotations

import functools
import re

_PLACEHOLDER = re.compile(
    r"SMI_STATUS_|\b(?:error|fail(?:ed|ure)?|unknown|unable|not|none|denied|n/a|to be filled|default string)\b",
    re.IGNORECASE,
)


@functools.lru_cache(maxsize=256)
def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))


def version_or_none(text: str | None) -> str | None:
    return text if text and re.search("[0-9]", text) and not is_placeholder(text) else None
