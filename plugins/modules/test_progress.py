#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: test_progress
short_description: Print what has changed in the nodes' tests
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: It runs once between two rounds of M(instinct.acceptance.test_plan).
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Print what has changed in the nodes' tests
  instinct.acceptance.test_progress:
"""

RETURN = r"""
rounds:
  description: How many more rounds to queue. V(0) ends the wait.
  returned: in a run with a record
  type: int
"""
