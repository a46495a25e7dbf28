# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ansible.plugins.action import ActionBase

from ..module_utils.base.machine import Facts
from ..plugin_utils.checks.finance.sources import read_sources


class ActionModule(ActionBase):
    """Hands the C++ sources to the module, since Ansible sends only Python with it."""

    def run(self, tmp: None = None, task_vars: Facts | None = None) -> Facts:
        super().run(tmp, task_vars)
        arguments = {"sources": read_sources(), **self._task.args}
        try:
            result = self._execute_module("instinct.acceptance.finance_bench", arguments, task_vars=task_vars)
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        result.get("invocation", {}).get("module_args", {}).pop("sources", None)
        return dict(result)
