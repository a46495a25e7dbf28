#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: count_gpus
short_description: Count the AMD GPUs on the PCI bus
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Needs no root and no driver.
  - Private to this collection's playbooks, and free to change. Use M(instinct.acceptance.gpu_facts) instead.
extends_documentation_fragment: [instinct.acceptance.sysroot]
attributes:
  check_mode:
    description: Only reads.
    support: full
"""

EXAMPLES = r"""
- name: Count the GPUs
  instinct.acceptance.count_gpus:
"""

RETURN = r"""
gpus:
  description: Their number, or null if the host could not be asked.
  returned: success
  type: int
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.collect.pci import DEVICES, gpu_addresses


def main() -> None:
    module = AnsibleModule(dict(SYSROOT_OPTIONS), supports_check_mode=True)
    try:
        machine = Machine(module.params["sysroot"])
        module.exit_json(changed=False, gpus=len(gpu_addresses(machine)) if machine.exists(DEVICES) else 0)
    except Unreadable as problem:
        module.fail_json(msg=str(problem))


if __name__ == "__main__":
    main()
