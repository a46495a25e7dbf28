#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: remedy_step
short_description: Do the controller's part of a remedy
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Private to this collection's roles, and free to change. Include a role instead.
options:
  step:
    description:
      - V(plan) validates the host's variables and returns what its profile asks of each remedy.
      - V(read_back) fails if any of O(results) has something left to do.
    type: str
    required: true
    choices: [plan, read_back]
  results:
    description: What the remedies returned in check mode.
    type: list
    elements: dict
attributes:
  action:
    description: It runs on the controller.
    support: full
  check_mode:
    description: It changes nothing.
    support: full
"""

EXAMPLES = r"""
- name: Read the profile
  instinct.acceptance.remedy_step:
    step: plan
  register: plan
"""

RETURN = r"""
kernel:
  description: The options of M(instinct.acceptance.kernel_cmdline) that the profile asks for.
  returned: with O(step=plan)
  type: dict
"""
