#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Gather facts about a server's AMD GPUs and the host around them
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Sets the fact C(instinct) to what M(instinct.acceptance.gpu_inventory) returns, without the raw output.
  - It only reads. With the driver unloaded, the facts from amd-smi are absent and C(unreadable) says why.
extends_documentation_fragment:
  - instinct.acceptance.inventory
  - instinct.acceptance.sysroot
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
  facts:
    description: Returns C(ansible_facts), which become facts of the host.
    support: full
"""

EXAMPLES = r"""
- name: Gather the GPUs' facts
  instinct.acceptance.gpu_facts:
    subsets: [static]
  become: true

- name: Expect eight GPUs
  ansible.builtin.assert:
    that: ansible_facts.instinct.gpus | length == 8
"""

RETURN = r"""
ansible_facts:
  description: The facts to add to the host.
  returned: success
  type: complex
  contains:
    instinct:
      description: The return values of M(instinct.acceptance.gpu_inventory), but for C(raw).
      returned: success
      type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Unreadable
from ..module_utils.collect.gather import INVENTORY_OPTIONS, take_inventory


def main() -> None:
    module = AnsibleModule(INVENTORY_OPTIONS, supports_check_mode=True)
    try:
        facts = take_inventory(module.params, may_load_driver=False)
    except Unreadable as problem:
        module.fail_json(msg=str(problem))
    del facts["raw"]
    module.exit_json(changed=False, ansible_facts={"instinct": facts})


if __name__ == "__main__":
    main()
