#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: node_verdict
short_description: Pass or fail the node
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - It follows M(instinct.acceptance.close_run), and fails no host while C(acceptance_gate) is off.
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Pass or fail the node
  instinct.acceptance.node_verdict:
"""

RETURN = r"""
verdict:
  description: V(accepted), V(rejected) or V(incomplete).
  returned: always
  type: str
passed:
  description: Whether every required check of the selected stages passed.
  returned: always
  type: bool
checks_not_passed:
  description: The ids of those that did not.
  returned: always
  type: list
"""
