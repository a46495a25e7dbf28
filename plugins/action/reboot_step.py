# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import contextlib
from collections.abc import Callable

from ansible.errors import AnsibleError

from ..module_utils.base.machine import Facts, Machine
from ..module_utils.collect.host import BOOT_ID
from ..plugin_utils.model import values
from ..plugin_utils.run.action import StepAction
from ..plugin_utils.run.reboot import Reboot, RebootFailed


class ActionModule(StepAction):
    _VALID_ARGS = frozenset(("step", "timeout_s", "sysroot"))

    def _with_node(self, work: Callable[[Reboot], Facts]) -> Facts:
        sysroot, local = self._task.args.get("sysroot") or None, self._connection.transport.endswith("local")

        def reconnect() -> None:
            if not local:
                with contextlib.suppress(AnsibleError):
                    self._connection.reset()

        def call(arguments: Facts) -> Facts:
            return self.call_module("reboot_step", {**arguments, "sysroot": sysroot})

        try:
            return work(Reboot(call, reconnect, local, sysroot, Machine().read_value(BOOT_ID)))
        except RebootFailed as problem:
            return {"failed": True, "msg": str(problem)}

    def step_probe(self) -> Facts:
        return self._with_node(Reboot.probe)

    def step_reboot(self) -> Facts:
        timeout_s = values.within("timeout_s", values.positive, self._task.args.get("timeout_s", 1800))
        return self._with_node(lambda node: node.run(timeout_s, bool(self._task.check_mode)))
