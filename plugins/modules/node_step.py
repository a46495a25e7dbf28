#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_step
short_description: Do one host's part of an acceptance run
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Calls a module on the node and records the result in a file. An unreachable host stays in the play.
  - Private to this collection's roles, and free to change. Include a role instead.
options:
  step:
    description: What to do.
    type: str
    required: true
    choices: [inspect, advance, status, cancel, capture, gate]
  dest:
    description: The folder on the controller that V(capture) writes to.
    type: path
attributes:
  action:
    description: Runs on the controller, as an action plugin.
    support: full
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
"""

EXAMPLES = r"""
- name: Read the node
  instinct.acceptance.node_step:
    step: inspect
"""

RETURN = r"""
verdict:
  description: V(accepted), V(rejected) or V(incomplete).
  returned: by V(gate)
  type: str
passed:
  description: Whether every required check of the selected stages passed.
  returned: by V(gate)
  type: bool
checks_not_passed:
  description: The ids of those that did not.
  returned: by V(gate)
  type: list
  elements: str
"""
