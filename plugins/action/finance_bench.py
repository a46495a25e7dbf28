# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

from ..module_utils.base.machine import Facts
from ..plugin_utils.checks.finance.sources import read_sources
from ..plugin_utils.run.action import LoadToolAction


class ActionModule(LoadToolAction):
    """Hands the C++ sources to the module, since Ansible sends only Python with it."""

    TOOL = "finance"

    def module_args(self) -> dict[str, object]:
        return {"sources": read_sources(), **self._task.args}

    def run(self, tmp: None = None, task_vars: Facts | None = None) -> Facts:
        result = super().run(tmp, task_vars)
        result.get("invocation", {}).get("module_args", {}).pop("sources", None)
        return result
