#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_drain
short_description: Drain Slurm nodes, and end only the drains that it made
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Runs C(scontrol) on a host that can reach C(slurmctld), for any number of nodes at once.
  - A node that is down, or that someone else has drained, keeps its state and its reason.
  - With neither O(drain) nor O(undrain) it only reads.
options:
  drain:
    description: The reason for each node to drain, by its name in Slurm. Running jobs are left to finish.
    type: dict
    default: {}
  undrain:
    description: The nodes to return to service, if their reason starts with O(owner).
    type: list
    elements: str
    default: []
  owner:
    description: Put before each reason, with a colon. It is how the module knows its own drains.
    type: str
    default: instinct.acceptance
  tool_folders:
    description: Folders to search first for C(scontrol).
    type: list
    elements: str
    default: []
  timeout_s:
    description: The time allowed for each command.
    type: float
    default: 60
  handover:
    description: For this collection's roles. Drain the open run's nodes, or return those that it accepted.
    type: str
    choices: [take, hand_back]
    version_added: "1.1.0"
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Shows what changed in diff mode.
    support: full
"""

EXAMPLES = r"""
- name: Take two nodes out of service
  instinct.acceptance.slurm_drain:
    drain:
      node01: firmware update
      node02: firmware update
  delegate_to: slurm-head
  run_once: true
  become: true
"""

RETURN = r"""
nodes:
  description: Every node that Slurm has, by name, as read after the changes.
  returned: when C(scontrol) could list them
  type: dict
  contains:
    state:
      description: As C(scontrol) prints it.
      type: str
      sample: ALLOCATED+DRAIN
    reason:
      description: Why it is drained or down.
      type: str
    allocated:
      description: Whether a job is running or completing on it.
      type: bool
    drained:
      description: Whether it is drained or draining.
      type: bool
    ours:
      description: Whether O(owner) drained it.
      type: bool
    in_service:
      description: Whether it is neither drained nor down.
      type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.jobs.slurm import Slurm, update


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "drain": {"type": "dict", "default": {}},
            "undrain": {"type": "list", "elements": "str", "default": []},
            "owner": {"type": "str", "default": "instinct.acceptance"},
            "tool_folders": {"type": "list", "elements": "str", "default": []},
            "timeout_s": {"type": "float", "default": 60},
            "handover": {"type": "str", "choices": ["take", "hand_back"]},
        },
        supports_check_mode=True,
    )
    params = module.params
    drain = {str(name): str(reason or "").strip() for name, reason in params["drain"].items()}
    if not all(drain.values()) or not params["owner"].strip():
        module.fail_json(msg="owner and every reason in drain must have text")
    slurm = Slurm(Machine(None, params["tool_folders"]), params["owner"], params["timeout_s"])
    try:
        result = update(slurm, drain, params["undrain"], module.check_mode)
    except Unreadable as problem:
        module.fail_json(msg=str(problem))
    if problems := result.pop("problems"):
        module.fail_json(msg="; ".join(problems), **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
