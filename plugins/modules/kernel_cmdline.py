#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: kernel_cmdline
short_description: Read kernel arguments
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Reads the kernel command line as the kernel does, and says which wanted arguments are missing or overridden.
options:
  arguments:
    description: Kernel arguments, such as V(iommu=pt).
    type: list
    elements: str
    default: []
  sysroot:
    description: Take the node's files and programs from under this folder.
    type: path
"""

EXAMPLES = r"""
- name: See whether passthrough is in effect
  instinct.acceptance.kernel_cmdline:
    arguments: [iommu=pt]
"""

RETURN = r"""
running:
  description: The running C(line), and the C(unmet) arguments in it.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.kernel.cmdline import unmet
from ..module_utils.machine import Machine, Unreadable


def main() -> None:
    module = AnsibleModule(
        {"arguments": {"type": "list", "elements": "str", "default": []}, "sysroot": {"type": "path"}},
        supports_check_mode=True,
    )
    try:
        line = Machine(module.params["sysroot"]).read_text("/proc/cmdline").strip()
    except Unreadable as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, running={"line": line, "unmet": unmet(line, module.params["arguments"])})


if __name__ == "__main__":
    main()
