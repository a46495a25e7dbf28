#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: os_settings
short_description: Apply or restore AMD's OS settings for Instinct servers
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Changes each topic live and for later boots, after saving what was there. No topic needs a reboot, but
    variables and limits reach only new logins.
  - A topic that fails is put back whole. The others go on, and the task then fails.
attributes:
  check_mode:
    description: Shows what would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows the lines and live values that change.
    support: full
options:
  topics:
    description:
      - By default all but V(acs) and V(multi_rail); with O(state=restored), all.
      - V(acs) ends the isolation between PCIe devices, so it is not for hosts of virtual machines.
    type: list
    elements: str
    choices:
      numa_balancing: Switch automatic NUMA balancing off.
      c2_state: Switch the C2 idle state, and deeper ones, off.
      environment: Put O(variables) in C(/etc/environment).
      limits: Set O(memlock) and O(nofile) for logins.
      acs: Switch PCIe Access Control Services off.
      multi_rail: Set C(rp_filter), C(arp_ignore) and C(arp_announce) for several NICs on one fabric.
      amdgpu: Load the driver now and at each boot, blacklisted or not.
  variables:
    description: Environment variables. The default is the two that AMD names.
    type: dict
    default: {HIP_FORCE_DEV_KERNARG: "1", HSA_OVERRIDE_CPU_AFFINITY_DEBUG: "0"}
  memlock:
    description: The limit on locked memory, as V(unlimited) or in KiB.
    type: str
    default: unlimited
  nofile:
    description: The limit on open files.
    type: int
    default: 1048576
  state:
    description: V(restored) puts back the files and live values from before the first change. The driver stays loaded.
    type: str
    choices: [present, restored]
    default: present
  force:
    description: With O(state=restored), also put back a file that someone has edited since.
    type: bool
    default: false
extends_documentation_fragment:
  - instinct.acceptance.sysroot
"""

EXAMPLES = r"""
- name: Apply AMD's OS settings
  become: true
  instinct.acceptance.os_settings:

- name: Prepare a bare-metal node for RDMA
  become: true
  instinct.acceptance.os_settings:
    topics: [acs, multi_rail]
"""

RETURN = r"""
changed_topics:
  description: The topics that were changed, or would be.
  returned: unless an option is refused
  type: list
  elements: str
refused:
  description: The reason for each topic that was left as it was.
  returned: unless an option is refused
  type: dict
commands:
  description: The commands that were run, or would be.
  returned: unless an option is refused
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.remediation.boot.driver import NO_DRIVER, about_host, lacks_driver, next_line
from ..module_utils.remediation.changes import PROBLEMS
from ..module_utils.remediation.os_settings import BY_DEFAULT, FIXES, Wanted, fix, restore


def main() -> None:
    module = AnsibleModule(
        {
            "topics": {"type": "list", "elements": "str", "choices": list(FIXES)},
            "variables": {
                "type": "dict",
                "default": {"HIP_FORCE_DEV_KERNARG": "1", "HSA_OVERRIDE_CPU_AFFINITY_DEBUG": "0"},
            },
            "memlock": {"type": "str", "default": "unlimited"},
            "nofile": {"type": "int", "default": 1048576},
            "state": {"type": "str", "choices": ["present", "restored"], "default": "present"},
            "force": {"type": "bool", "default": False},
            **SYSROOT_OPTIONS,
        },
        supports_check_mode=True,
    )
    params, topics = module.params, module.params["topics"]
    try:
        machine = Machine(params["sysroot"], params["tool_folders"])
        if params["state"] == "restored":
            result = restore(machine, list(FIXES) if topics is None else topics, module.check_mode, params["force"])
            removed_loader = "amdgpu" in result["changed_topics"] and not module.check_mode
            if removed_loader and lacks_driver(machine, next_line(machine)):
                module.warn(about_host(machine, NO_DRIVER))
        else:
            variables = {str(name): str(value) for name, value in params["variables"].items()}
            wanted = Wanted(variables, params["memlock"].strip().lower(), params["nofile"])
            result = fix(machine, BY_DEFAULT if topics is None else topics, wanted, module.check_mode)
    except PROBLEMS as problem:
        module.fail_json(msg=str(problem))
    if result["refused"]:
        module.fail_json(msg=" ".join(result["refused"].values()), **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
