#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: require_hosts
short_description: Find the hosts that a playbook works on, and fail if there is none
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: Ansible skips a play that has no hosts and exits 0, which would look like success.
options:
  hosts:
    description: A host pattern. By default C(acceptance_hosts), also from the inventory.
    type: raw
  gpu_counts:
    description: Choose among these hosts instead, by how many AMD GPUs each has. Null means unknown.
    type: dict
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

RETURN = r"""
hosts:
  description: A pattern or a list for the next plays, without the hosts that are left out.
  returned: success
  type: raw
pattern:
  description: The pattern of the whole fleet.
  returned: without O(gpu_counts)
  type: raw
"""
