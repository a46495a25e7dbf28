# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

import contextlib
from collections.abc import Mapping

from ansible.errors import AnsibleError

from ..module_utils.base.machine import Facts, Machine
from ..module_utils.collect.host import BOOT_ID
from ..plugin_utils.model import values
from ..plugin_utils.run.action import Result, RunAction
from ..plugin_utils.run.reboot import Reboot, RebootFailed, work_on_record


class ActionModule(RunAction):
    _VALID_ARGS = frozenset(("step", "timeout_s", "sysroot"))

    def work(self) -> Result:
        args = self._task.args
        sysroot, local = args.get("sysroot") or None, self._connection.transport.endswith("local")
        timeout_s = values.within("timeout_s", values.positive, args.get("timeout_s", 1800))

        def reconnect() -> None:
            if not local:
                with contextlib.suppress(AnsibleError):
                    self._connection.reset()

        def call(arguments: Mapping[str, object]) -> Facts:
            return self.call_module("node_reboot", {**arguments, "sysroot": sysroot})

        on_record = work_on_record(str(self.setting("dir")), self.host)
        on_record += ["acceptance_in_service is set for it"] if self.setting("in_service") else []
        node = Reboot(call, reconnect, local, sysroot, Machine().read_value(BOOT_ID), on_record)
        try:
            if values.known_name(args.get("step"), ("probe", "reboot"), "step") == "probe":
                return node.probe()
            return node.run(timeout_s, bool(self._task.check_mode))
        except RebootFailed as problem:
            return {"failed": True, "msg": str(problem)}
