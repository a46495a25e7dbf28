#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: judge_records
short_description: Judge the stored evidence again and write the reports
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: It fails unless the fleet is accepted or C(acceptance_gate) is off.
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Judge the stored evidence again and write the reports
  instinct.acceptance.judge_records:
"""

RETURN = r"""
summary:
  description: The fleet's verdict, and how many nodes have each verdict.
  returned: success
  type: dict
"""
