# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: findings
short_description: Judge a module's result by an acceptance profile
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Applies the same checks and limits as C(accept.yml), to one result. What could not be read is V(unknown).
  - A load module's result is judged by the profile's test with the same load, and is V(unknown) if there is none.
  - It knows no history, peers or waivers, so it gives no verdict. The finance workloads need the roles.
positional: profile, overrides
options:
  _input:
    description:
      - What M(instinct.acceptance.gpu_inventory), M(instinct.acceptance.nic_inventory) or a load module such as
        M(instinct.acceptance.agfhc_recipe) returned, or the fact of M(instinct.acceptance.gpu_facts).
    type: dict
    required: true
  profile:
    description: A shipped profile, or a YAML file that extends one.
    type: str
    default: mi355x
  overrides:
    description: Changes to limits, by check id, as in C(acceptance_overrides).
    type: dict
"""

EXAMPLES = r"""
- name: Require that every check of the GPUs passes
  ansible.builtin.assert:
    that: problems == []
    fail_msg: "{{ problems }}"
  vars:
    problems: "{{ inventory | instinct.acceptance.findings('mi355x') | rejectattr('status', 'in', ['pass', 'warn']) }}"
"""

RETURN = r"""
_value:
  description:
    - The C(id), C(status), C(subject), C(observed), C(expected) and C(remedy) of each finding. It is never empty.
    - C(status) is V(pass), V(warn), V(fail) or V(unknown). A check that has any other finding lists no pass.
  type: list
  elements: dict
"""

import json
from collections.abc import Callable

from ansible.errors import AnsibleFilterError

from ..plugin_utils.config.profile import load_profile
from ..plugin_utils.model import values
from ..plugin_utils.verdict.module_result import results_of

KEYS = ("id", "status", "subject", "observed", "expected", "remedy")


def findings(facts: object, profile: object = "mi355x", overrides: object = None) -> list[dict[str, str]]:
    try:
        # A failed task's `exception` is an object of Ansible's, and no part of the result.
        result = json.loads(json.dumps({**values.mapping(facts), "exception": None}))
        results = results_of(result, load_profile(values.text(profile), overrides))
    except values.BadInput as problem:
        raise AnsibleFilterError(f"instinct.acceptance.findings: {problem}") from None
    return [{key: str(value) for key, value in found.as_json().items() if key in KEYS} for found in results]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"findings": findings}
