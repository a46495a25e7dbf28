"""Reads any host's `acceptance_*` variables from one task, which costs far less than a task for each host."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ansible.errors import AnsibleError

from ..config.order import Delivery
from ..config.variables import ACCEPTANCE, PREFIX, merges_into
from ..model.values import BadInput, flag, within

if TYPE_CHECKING:
    from ansible.inventory.host import Host
    from ansible.playbook.task import Task
    from ansible.template import Templar

MAX_DEPTH = 16
STORED = {PREFIX + name for name, variable in ACCEPTANCE.items() if variable.convert}
EXCLUDE, HOSTS = PREFIX + "exclude", PREFIX + "hosts"
PROSE = ("reason", "statement", "remedy", "action")


class HostVariables:
    def __init__(self, task: Task, templar: Templar, batch: list[str], play_hosts: list[str]) -> None:
        self.task, self.templar, self.batch, self.play_hosts = task, templar, batch, play_hosts
        self.manager = task.get_variable_manager()
        self.inventory = self.manager._inventory
        self._scopes: dict[str, tuple[bool, object]] = {}

    def _all_of(self, host: Host) -> Mapping[str, object]:
        # Without the lists, Ansible would match the play's pattern against the whole inventory for each host.
        everything: Mapping[str, object] = self.manager.get_vars(
            play=self.task.get_play(), host=host, task=self.task, _hosts=self.batch, _hosts_all=self.play_hosts
        )
        return everything

    def __call__(self, name: str, skip_unresolved: bool = False) -> Mapping[str, object] | None:
        host = self.inventory.hosts.get(name) or (self.inventory.get_host(name) if name == "localhost" else None)
        if host is None:
            return None
        everything = self._all_of(host)
        templar = self.templar.copy_with_new_env(available_variables=everything)
        found: dict[str, object] = {PREFIX + "group": self._own_group(host)}
        for key in [str(key) for key in everything if str(key).startswith(PREFIX)]:
            try:  # Others are listed only so that a misspelling can be noticed.
                found[key] = _resolved(everything[key], templar) if key in STORED or merges_into(key) else None
            except (AnsibleError, BadInput) as error:
                if not skip_unresolved:
                    raise BadInput(f"{name}: {key}: {error}") from error
        return found

    def _value(self, everything: Mapping[str, object], name: str) -> object:
        if everything.get(name) is None:
            return None
        templar = self.templar.copy_with_new_env(available_variables=everything)
        return within(name, lambda value: resolve(value, templar), everything[name])

    def _scope(self, name: str) -> tuple[bool, object]:
        """A host's `acceptance_exclude` and `acceptance_hosts`. Nothing else is read, since it need not be a node."""

        def read(host: Host) -> tuple[bool, object]:
            everything = self._all_of(host)
            exclude = self._value(everything, EXCLUDE)
            if exclude is not None and within(EXCLUDE, flag, exclude):
                return True, None
            return False, self._value(everything, HOSTS)

        if name not in self._scopes:
            self._scopes[name] = within(name, read, self.inventory.get_host(name))
        return self._scopes[name]

    def is_excluded(self, name: str) -> bool:
        return self._scope(name)[0]

    def pattern_of(self, name: str) -> object:
        return self._scope(name)[1]

    def pattern_of_play(self) -> object:
        """What a play's `hosts` can see of `acceptance_hosts`, which leaves out the inventory."""
        return self._value(self.manager.get_vars(play=self.task.get_play()), HOSTS)

    def fleet(self, pattern: object) -> list[str]:
        """The hosts that a verdict must cover, whatever --limit says."""
        return [host for host in self.matching(pattern, within_limit=False) if not self.is_excluded(host)]

    def delivery(self, pattern: object) -> Delivery:
        groups = self.inventory.get_groups_dict().items()
        return Delivery(self.fleet(pattern), {str(name): list(map(str, hosts)) for name, hosts in groups})

    @staticmethod
    def _own_group(host: Host) -> str:
        """The innermost group. Among equals the largest, so that a list such as `retest` does not split a rack."""
        groups = [group for group in host.get_groups() if group.name != "ungrouped"]
        innermost = min(groups, key=lambda group: (-group.depth, -len(group.hosts), group.name), default=None)
        return str(innermost.name) if innermost else "all"

    def matching(self, pattern: object, within_limit: bool) -> list[str]:
        hosts = self.inventory.get_hosts(pattern, ignore_limits=not within_limit, ignore_restrictions=True)
        return [str(host.name) for host in hosts]


def resolve(value: object, templar: Templar) -> object:
    try:
        return _resolved(value, templar)
    except AnsibleError as error:
        raise BadInput(str(error)) from error


def _resolved(value: object, templar: Templar | None, depth: int = 0) -> object:
    """Templates are expanded, except in prose, where braces are just text."""
    if depth > MAX_DEPTH:
        raise BadInput(f"nested more than {MAX_DEPTH} deep")
    if isinstance(value, str) and templar:
        return _resolved(templar.template(value), None, depth)
    if isinstance(value, Mapping):
        return {key: _resolved(item, None if key in PROSE else templar, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_resolved(item, templar, depth + 1) for item in value]
    return value
