#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: open_run
short_description: Validate every host's settings and open a run
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: The tasks that follow record into this run. It runs once for a play.
options:
  stage:
    description: Run this stage alone, whatever the variables select.
    type: str
  topic:
    description: Of the optional load tests in O(stage), run only those of this topic.
    type: str
  hosts:
    description: The host pattern of the whole fleet. With it, tags select stages, and the summary covers the fleet.
    type: raw
  record:
    description: Whether to open a record.
    type: bool
    default: true
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Validate every host's settings and open a run
  instinct.acceptance.open_run:
"""

RETURN = r"""
stages:
  description: The stages that any host has selected.
  returned: success
  type: list
"""
