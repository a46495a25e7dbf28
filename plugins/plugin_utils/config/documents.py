"""Reads the YAML files that users write, within limits that a slip or a hostile file cannot exceed."""

from __future__ import annotations

from pathlib import Path

import yaml

from ..model.values import BadInput

MAX_BYTES = 1 << 20
MAX_DEPTH = 16


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> object:
        seen = set()
        for key, _value in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:  # PyYAML would silently keep the last.
                    raise BadInput(f"line {key.start_mark.line + 1}: '{key.value}' is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_limited(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    if not path.is_file():
        raise BadInput(f"{path} is not a file")
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise BadInput(f"{path} is larger than {max_bytes >> 20} MiB")
    return data


def read_yaml(path: Path) -> object:
    data = read_limited(path)
    try:
        depth = 0
        for event in yaml.parse(data, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise BadInput(f"nested more than {MAX_DEPTH} deep")
            if isinstance(event, yaml.AliasEvent):
                raise BadInput("YAML aliases are not supported; use `extends`")
        return yaml.load(data, _Loader)
    except (yaml.YAMLError, ValueError, BadInput) as error:
        raise BadInput(f"{path}: {' '.join(str(error).split())}") from None
