"""The collection's own version."""

from __future__ import annotations

import functools
import json
from pathlib import Path

from ..model.values import mapping
from .documents import read_yaml

ROOT = Path(__file__).resolve().parents[3]


@functools.cache
def collection_version() -> str:
    """An installed collection has a manifest, and a checkout has galaxy.yml."""
    if (ROOT / "MANIFEST.json").exists():
        return str(json.loads((ROOT / "MANIFEST.json").read_bytes())["collection_info"]["version"])
    return str(mapping(read_yaml(ROOT / "galaxy.yml"))["version"]) if (ROOT / "galaxy.yml").exists() else "unknown"
