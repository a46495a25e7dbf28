#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: former_step
short_description: Run a task of release 1.0 by its old name
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: C(fleet_step), C(node_step), C(slurm_step) and C(remedy_step) lead here.
options:
  step:
    description: What to do.
    type: str
    required: true
    choices: [require_hosts, begin, begin_without_record, wait, show, finish, report, inspect, advance, status, cancel,
      gate, take, hand_back, plan, read_back]
  stage:
    description: As in M(instinct.acceptance.open_run).
    type: str
  topic:
    description: As in M(instinct.acceptance.open_run).
    type: str
  hosts:
    description: As in M(instinct.acceptance.open_run).
    type: raw
  results:
    description: As in M(instinct.acceptance.remedy_verify).
    type: list
    elements: dict
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Read the node
  instinct.acceptance.former_step:
    step: inspect
"""

RETURN = r"""
summary:
  description: As in M(instinct.acceptance.close_run).
  returned: by V(finish) and V(report)
  type: dict
verdict:
  description: As in M(instinct.acceptance.node_verdict).
  returned: by V(gate)
  type: str
passed:
  description: As in M(instinct.acceptance.node_verdict).
  returned: by V(gate)
  type: bool
checks_not_passed:
  description: As in M(instinct.acceptance.node_verdict).
  returned: by V(gate)
  type: list
kernel:
  description: As in M(instinct.acceptance.remedy_plan).
  returned: by V(plan)
  type: dict
"""
