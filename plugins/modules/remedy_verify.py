#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: remedy_verify
short_description: Fail unless the remedies are in effect
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: It follows a reboot.
options:
  results:
    description: What the remedies returned in check mode.
    type: list
    elements: dict
    required: true
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Require that everything is in effect
  instinct.acceptance.remedy_verify:
    results: ["{{ remedy_kernel_result }}"]
"""

RETURN = ""
