#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_reboot
short_description: Reboot an idle node and see that it comes back
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Refuses a node that is at work, one that would not boot or would lose its GPU driver, and the controller itself.
  - Private to this collection's roles, and free to change. Include the role C(remedy_reboot) instead.
options:
  step:
    description: V(probe) only says whether the node is busy.
    type: str
    required: true
    choices: [probe, reboot]
  boot_id:
    description: The boot to end. The action plugin sets it.
    type: str
  timeout_s:
    description: How long the node may take to come back.
    type: float
    default: 1800
  sysroot:
    description: Take the node's files and programs from under this folder, and from nowhere else.
    type: path
attributes:
  action:
    description: The waiting is done on the controller.
    support: full
  check_mode:
    description: Says whether the node would be rebooted.
    support: full
"""

EXAMPLES = r"""
- name: Reboot
  become: true
  instinct.acceptance.node_reboot:
    step: reboot
"""

RETURN = r"""
busy:
  description: A sentence for each sign of work on the node.
  returned: success
  type: list
  elements: str
obstacles:
  description: RV(busy), and why the next boot would fail.
  returned: with O(step=probe)
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.remediation.reboot import condition, start


def main() -> None:
    module = AnsibleModule(
        {
            "step": {"type": "str", "required": True, "choices": ["probe", "reboot"]},
            "boot_id": {"type": "str"},
            "timeout_s": {"type": "float", "default": 1800},
            "sysroot": {"type": "path"},
        },
        required_if=[("step", "reboot", ["boot_id"])],
        supports_check_mode=True,
    )
    try:
        machine = Machine(module.params["sysroot"])
        if module.params["step"] == "probe" or module.check_mode:
            module.exit_json(changed=False, **condition(machine))
        refusal = start(machine, module.params["boot_id"])
    except Unreadable as problem:
        module.fail_json(msg=str(problem))
    module.exit_json(changed=not refusal, refusal=refusal)


if __name__ == "__main__":
    main()
