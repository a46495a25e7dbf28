"""What the tasks share that work on the stored record, with no run."""

from __future__ import annotations

from ..config.signoff import PREFIX, SignoffOptions, read_signoff_options
from ..model.values import within
from .action import ControllerAction
from .closing import FLEET_WIDE, StoredFleet


class RecordAction(ControllerAction):
    def stored_fleet(self) -> StoredFleet:
        variables = self.variables
        # The group `all` may use what only real hosts have, such as inventory_dir. Each of those is read strictly.
        shared = dict(variables("localhost", skip_unresolved=True) or {})
        del shared["acceptance_group"]
        first = variables(next((host for host in self.batch if not variables.is_excluded(host)), self.host)) or {}
        shared.update({name: first[name] for name in FLEET_WIDE if name in first})
        return StoredFleet(shared, variables, self.say, variables.fleet, variables.delivery)

    def signoff_options(self, *required: str) -> SignoffOptions:
        names = (str(name) for name in self.task_vars if str(name).startswith(PREFIX))
        return read_signoff_options({name: within(name, self.variable, name) for name in names}, required)
