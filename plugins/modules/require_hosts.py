#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: require_hosts
short_description: Fail unless the play has hosts
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: Ansible skips a play that has no hosts and exits 0, which would look like success.
options:
  hosts:
    description: The play's host pattern.
    type: raw
    required: true
  stage_tags:
    description: Also refuse tags that misspell a stage, or that leave C(accept.yml) with none.
    type: bool
    default: false
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Look for hosts
  instinct.acceptance.require_hosts:
    hosts: all
"""

RETURN = ""
