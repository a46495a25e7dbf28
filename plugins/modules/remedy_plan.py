#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: remedy_plan
short_description: Find what the profile asks of each remedy
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: It also validates the host's variables.
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Find what the profile asks of each remedy
  instinct.acceptance.remedy_plan:
"""

RETURN = r"""
kernel:
  description: The options for M(instinct.acceptance.kernel_cmdline).
  returned: success
  type: dict
"""
