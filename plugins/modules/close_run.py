#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: close_run
short_description: Seal the run and write the reports
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: It judges the whole record, and runs once for a play.
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Seal the run and write the reports
  instinct.acceptance.close_run:
"""

RETURN = r"""
summary:
  description: The fleet's verdict, and how many nodes have each verdict.
  returned: success
  type: dict
copies_due:
  description: Whether any node lacks a copy of its findings.
  returned: success
  type: bool
all_passed_alike:
  description: Whether every host of the play passed with the same result, so that one task can set it for all.
  returned: success
  type: bool
"""
