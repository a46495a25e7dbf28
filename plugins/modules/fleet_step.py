#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: fleet_step
short_description: Do the part of an acceptance run that concerns all hosts
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Validates the settings, waits for tests, and writes the reports. Runs once for a play.
  - Private to this collection's roles, and free to change. Include a role instead.
options:
  step:
    description: What to do.
    type: str
    required: true
    choices: [require_hosts, begin, begin_without_record, wait, show, finish, report]
  stage:
    description: Run this stage alone, whatever the variables select.
    type: str
  topic:
    description: Of the optional load tests in O(stage), run only those of this topic.
    type: str
  hosts:
    description: The host pattern of the whole fleet.
    type: raw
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
- name: Check the settings and open a run
  instinct.acceptance.fleet_step:
    step: begin
  run_once: true
"""

RETURN = r"""
summary:
  description: The fleet's verdict, and how many nodes have each verdict.
  returned: by V(finish) and V(report)
  type: dict
"""
