#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_capture
short_description: Record a reading of the node and its finished jobs, masked, for a replay
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Serial numbers, host names, network addresses and secrets are masked before anything leaves the node.
  - It loads amdgpu if that is not loaded, and changes nothing else.
  - Private to the playbook C(instinct.acceptance.capture), and free to change.
options:
  salt:
    description: Decides the made-up values. Nodes that are captured with the same one can be compared.
    type: str
  names:
    description: Host names to mask, besides those that the node knows.
    type: list
    elements: str
    default: []
  timeout_s:
    description: The time limit for each command.
    type: float
    default: 60
  load_driver:
    description: Run C(modprobe amdgpu) first if a GPU has no driver.
    type: bool
    default: true
  programs:
    description: Programs to look for, as M(instinct.acceptance.gpu_inventory) takes them.
    type: dict
    default: {}
  dest:
    description: A folder on the controller to write the archive to. The other options are then filled in.
    type: path
extends_documentation_fragment:
  - instinct.acceptance.sysroot
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: The driver is not loaded.
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
"""

EXAMPLES = r"""
- name: Capture the nodes
  ansible.builtin.import_playbook: instinct.acceptance.capture
"""

RETURN = r"""
archive:
  description: A gzipped tar file of at most 64 MiB, in base64.
  returned: success
  type: str
"""

import base64

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.capture.take import take_capture


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "salt": {"type": "str", "no_log": True},
            "dest": {"type": "path"},
            "names": {"type": "list", "elements": "str", "default": []},
            "timeout_s": {"type": "float", "default": 60},
            "load_driver": {"type": "bool", "default": True},
            "programs": {"type": "dict", "default": {}},
            **SYSROOT_OPTIONS,
        },
        required_one_of=[("salt", "dest")],
        supports_check_mode=True,
    )
    params = module.params
    try:
        machine = Machine(params["sysroot"], params["tool_folders"])
        loads = params["load_driver"] and not module.check_mode
        packed = take_capture(machine, params["salt"], params["names"], params["timeout_s"], loads, params["programs"])
    except Unreadable as problem:
        module.fail_json(msg=str(problem))
    module.exit_json(changed=False, archive=base64.b64encode(packed).decode())


if __name__ == "__main__":
    main()
