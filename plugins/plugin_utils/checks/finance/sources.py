"""The C++ that is sent to the nodes."""

from __future__ import annotations

import functools
from pathlib import Path

from ....module_utils.tools.finance.build import digest_of

SOURCE_FOLDER = Path(__file__).parent / "src"


@functools.cache
def read_sources() -> dict[str, str]:
    paths = sorted(path for pattern in ("*.cpp", "*.h") for path in SOURCE_FOLDER.glob(pattern))
    return {path.name: path.read_text("utf-8") for path in paths}


@functools.cache
def source_digest() -> str:
    return digest_of(read_sources())
