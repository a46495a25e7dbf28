"""Opens a JSON file of AMD's Cluster Validation Suite (CVS): comments dropped, placeholders filled in."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping

from ...model.values import BadInput

MAX_BYTES = 4 << 20
MAX_DEPTH = 8
PLACEHOLDER = re.compile(r"(?<!\$)\{[^{}]*\}|<changeme>", re.I)


def _without_comments(pairs: list[tuple[str, object]]) -> object:
    result = {}
    for key, value in pairs:
        if key in result and not PLACEHOLDER.search(key):
            raise BadInput(f"the key '{key[:100]}' is given twice")
        if not key.startswith("_"):
            result[key] = value
    return result


def read_document(path: str) -> dict[str, object]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise BadInput(f"larger than {MAX_BYTES >> 20} MiB")
        document = json.loads(data, object_pairs_hook=_without_comments)
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"not valid JSON: {error}") from None
    except RecursionError:
        raise BadInput(f"nested more than {MAX_DEPTH} deep") from None
    if not isinstance(document, dict):
        raise BadInput("expected a JSON object")
    return document


def filled_in(
    document: Mapping[str, object], user: str, mount: str = "home", folder: str = "root"
) -> dict[str, object]:
    """Names every placeholder that has to be edited by hand and was not."""
    home = "/root" if user == "root" else f"/{mount}/{user}"
    known = {"{user-id}": user, "{user}": user, "{home}": home, "{home-mount-dir}": mount, "{node-dir-name}": folder}
    unedited: list[str] = []

    def fill(text: str, place: str) -> str:
        unedited.extend(f"{found[:60]} in {place}" for found in PLACEHOLDER.findall(text) if found not in known)
        return PLACEHOLDER.sub(lambda found: known.get(found[0], found[0]), text)

    result = {fill(key, "a key"): _walk(item, key, fill, 1) for key, item in document.items()}
    if unedited:
        raise BadInput(f"placeholders are still to be edited: {'; '.join(list(dict.fromkeys(unedited))[:10])}")
    return result


def _walk(value: object, place: str, fill: Callable[[str, str], str], depth: int) -> object:
    if depth > MAX_DEPTH:
        raise BadInput(f"nested more than {MAX_DEPTH} deep")
    if isinstance(value, Mapping):
        return {fill(key, place or "a key"): _walk(item, key, fill, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_walk(item, place, fill, depth + 1) for item in value]
    return fill(value, place) if isinstance(value, str) else value
