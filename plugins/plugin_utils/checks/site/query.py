"""JMESPath in which a missing fact is an error.

Plain JMESPath skips what it cannot find: `gpus.*.vbios` would give seven values for eight GPUs, and a filter on a
misspelt name would match nothing. Both would pass a node without evidence.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, TypedDict, cast

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from ...model.values import BadInput
from ..evidence import NoEvidence
from .comparison import Scalar

MAX_CHARACTERS = 1000
_PATH = ("field", "subexpression", "index_expression", "index", "identity", "current")
CORRECT_IT = "Compare the query with the node's recorded facts."


class _Node(TypedDict):
    """A part of a parsed query."""

    type: str
    value: object
    children: list[_Node]


def _nodes(tree: _Node) -> Iterator[_Node]:
    if isinstance(tree, dict):  # The children of a slice are numbers.
        yield tree
        for child in tree["children"]:
            yield from _nodes(child)


@functools.cache
def parsed(query: str) -> _Node:
    if len(query) > MAX_CHARACTERS:
        raise BadInput(f"the query is longer than {MAX_CHARACTERS} characters")
    try:
        tree = cast(_Node, jmespath.compile(query).parsed)
        called = [node["value"] for node in _nodes(tree) if node["type"] == "function_expression"]
    except JMESPathError as error:
        raise BadInput(f"not a JMESPath query: {' '.join(str(error).split()).rstrip(' ^')}") from None
    except RecursionError:
        raise BadInput("the query is nested too deeply") from None
    if unknown := [name for name in called if name not in Functions.FUNCTION_TABLE]:
        raise BadInput(f"JMESPath has no function {unknown[0]}()")
    return tree


class _Strict(TreeInterpreter):
    def visit(self, node: _Node, *args: object, **kwargs: object) -> object:
        found = super().visit(node, *args, **kwargs)
        if found is not None or node["type"] == "literal":
            return found
        if node["type"] == "function_expression":
            raise NoEvidence(f"{node['value']}() gives nothing for one of the values", CORRECT_IT)
        remedy = "`[*]` and `[?...]` need a list, and `.*` a mapping. Write `values(gpus)[?...]` to filter the GPUs."
        raise NoEvidence("a part of the query does not fit the facts", remedy)

    def visit_field(self, node: _Node, value: object) -> object:
        found = super().visit_field(node, value)
        if isinstance(value, list):
            remedy = "Put [*] before the name. `gpus.*.a.b` must be written `values(gpus)[*].a.b`."
            raise NoEvidence(f"the query looks for '{node['value']}' in a list", remedy)
        if found is None:
            raise NoEvidence(f"the facts hold no '{node['value']}' where the query looks for it", CORRECT_IT)
        return found

    def _present(self, found: object, what: str) -> object:
        if found is None:
            raise NoEvidence(f"the query {what}", CORRECT_IT)
        return found

    def visit_index(self, node: _Node, value: object) -> object:
        return self._present(super().visit_index(node, value), f"finds no item [{node['value']}]")

    def visit_comparator(self, node: _Node, value: object) -> object:
        sides = [self.visit(child, value) for child in node["children"]]
        if sum(isinstance(side, str) for side in sides) == 1:
            raise NoEvidence(f"the query compares {sides[0]!r:.40} with {sides[1]!r:.40}, text with other", CORRECT_IT)
        return self._present(super().visit_comparator(node, value), "orders things that have no order")

    def visit_or_expression(self, node: _Node, value: object) -> object:
        """`path || default` is the way to say that a fact may be absent."""
        first, second = node["children"]
        if all(part["type"] in _PATH for part in _nodes(first)):
            found = TreeInterpreter().visit(first, value)
            return self.visit(second, value) if found is None or found is False or found in ("", [], {}) else found
        return super().visit_or_expression(node, value)


def _leaves(found: Any) -> Iterator[Scalar]:
    if found is None or found in ("", [], {}):
        raise NoEvidence("the query found nothing", CORRECT_IT)
    if isinstance(found, dict):
        raise NoEvidence(f"the query gives a mapping (of {', '.join(list(found)[:6])}), not a value", CORRECT_IT)
    if isinstance(found, list):
        for item in found:
            yield from _leaves(item)
    else:
        yield found


def values_of(query: str, facts: object) -> list[Scalar]:
    """One or more texts, numbers or truth values. Raises NoEvidence rather than return fewer than were asked for."""
    try:
        return list(_leaves(_Strict().visit(parsed(query), facts)))
    except (JMESPathError, TypeError, RecursionError) as error:
        raise NoEvidence(f"the query does not fit the facts: {str(error)[:200]}", CORRECT_IT) from None
