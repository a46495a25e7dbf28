#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: tool_plan
short_description: Work out which test tools a node needs, and who builds them
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: It also validates the host's variables, and the digests of the sources on the controller.
options:
  step:
    description:
      - V(begin) says what to ask the node, and V(plan) what to do about its answer.
      - V(announce) comes between them, and tells the other hosts which tools this one needs.
      - V(keep) keeps the builds that were fetched, for the other nodes.
      - V(conclude) fails a node that is not ready.
    type: str
    required: true
    choices: [begin, announce, plan, keep, conclude]
  state:
    description: With V(absent) the sources need not be there.
    type: str
  status:
    description: What M(instinct.acceptance.tool_install) found.
    type: dict
  build_ids:
    description: The builds to keep.
    type: list
    elements: str
  refused:
    description: Why packages were left out. That alone fails no node.
    type: list
    elements: str
  problems:
    description: Why tools were not built or installed.
    type: list
    elements: str
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Check the settings and the sources
  instinct.acceptance.tool_plan:
    step: begin
"""

RETURN = r"""
lines:
  description: What is to be done, for the operator.
  returned: with O(step=plan)
  type: list
  elements: str
"""
