"""Which hosts a playbook works on. Each that it leaves out is named."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from ..model.text import host_list
from ..model.values import BadInput

if TYPE_CHECKING:
    from .host_variables import HostVariables


class Found(TypedDict):
    pattern: object
    """The fleet's, before exclusions and --limit."""
    hosts: object
    """What the next plays take as `hosts`."""


@dataclass
class Scope:
    variables: HostVariables
    say: Callable[[str], None]
    warn: Callable[[str], None]

    def _pattern_in_inventory(self) -> object:
        own = {host: self.variables.pattern_of(host) for host in self.variables.matching("all", within_limit=False)}
        patterns = {str(pattern): pattern for pattern in own.values() if pattern is not None}
        if len(patterns) > 1:
            self.warn(
                f"acceptance_hosts is ignored, because the inventory gives it {len(patterns)} values "
                f"({'; '.join(list(patterns)[:4])}). Set it once, pass it with -e, or use acceptance_exclude."
            )
        if len(patterns) != 1:
            return "all"
        self.say(f"acceptance_hosts, from the inventory: {next(iter(patterns))}")
        return next(iter(patterns.values()))

    def find(self, given: object) -> Found:
        """`given` is the pattern from outside the inventory, if there is one."""
        pattern = self._pattern_in_inventory() if given is None else given
        matched = self.variables.matching(pattern, within_limit=True) if pattern else []
        if not matched:
            raise BadInput(f"no host matches acceptance_hosts ({pattern}) and --limit; is the inventory (-i) right?")
        nodes = [host for host in matched if not self.variables.is_excluded(host)]
        if not nodes:
            raise BadInput(f"no host matches: acceptance_exclude leaves out all of {host_list(matched)}")
        if nodes == matched:
            return {"pattern": pattern, "hosts": pattern}
        self.say(f"Left out by acceptance_exclude: {host_list(set(matched) - set(nodes))}")
        return {"pattern": pattern, "hosts": nodes}


def with_gpus(counts: Mapping[str, int | None], warn: Callable[[str], None]) -> list[str]:
    """A host that could not be asked stays. If none has a GPU all stay, since a remedy may be what brings them back."""
    without = {host for host, count in counts.items() if count == 0} if any(counts.values()) else set()
    if without:
        warn(
            f"Left out, for having no AMD GPU: {', '.join(sorted(without))}. Set acceptance_exclude on a host that "
            "should have none. To remediate one that has lost its GPUs, name it alone in --limit."
        )
    return [host for host in counts if host not in without]
