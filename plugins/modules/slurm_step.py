#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_step
short_description: Take a run's nodes from Slurm, or hand them back
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Calls M(instinct.acceptance.slurm_drain) once for all hosts of a run.
  - Private to this collection's roles, and free to change. Set C(acceptance_slurm) instead.
options:
  step:
    description: What to do.
    type: str
    required: true
    choices: [take, hand_back]
attributes:
  action:
    description: Runs on the controller, as an action plugin.
    support: full
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
"""

EXAMPLES = r"""
- name: Take the nodes from Slurm
  instinct.acceptance.slurm_step:
    step: take
  run_once: true
  delegate_to: slurm-head
"""

RETURN = ""
