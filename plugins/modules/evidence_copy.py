#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: evidence_copy
short_description: Keep or fetch a node's copies of the evidence against it
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - For this collection's roles. With these copies, a run in a new results folder still knows the node's faults.
options:
  keep:
    description: Copies to keep, in order. Each is its id in hexadecimal digits, a colon, and its content in base64.
    type: list
    elements: str
    default: []
  fetch:
    description: The ids of the copies to return.
    type: list
    elements: str
    default: []
  due:
    description: After M(instinct.acceptance.close_run), keep those that the node lacks.
    type: bool
extends_documentation_fragment:
  - instinct.acceptance.sysroot
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Nothing is kept.
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
"""

EXAMPLES = r"""
- name: Fetch the copies that gpu_inventory listed
  instinct.acceptance.evidence_copy:
    fetch: "{{ inventory.copy_ids }}"
  become: true
"""

RETURN = r"""
copies:
  description: Oldest first, each with C(id), C(after_job) and C(content), which is compressed JSON in base64.
  returned: success
  type: list
  elements: dict
"""

from collections.abc import Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.copy_store import CopyStore
from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS


def act(params: Mapping[str, Any], check_mode: bool) -> dict[str, object]:
    store = CopyStore(Machine(params["sysroot"]))
    copies = [] if check_mode else [copy.partition(":") for copy in params.get("keep", [])]
    changed = True in [store.keep(copy_id, content) for copy_id, _colon, content in copies]
    return {"changed": changed, "copies": store.read(params.get("fetch", []))}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "keep": {"type": "list", "elements": "str", "default": [], "no_log": True},  # Too large for syslog.
            "fetch": {"type": "list", "elements": "str", "default": []},
            "due": {"type": "bool"},
            **SYSROOT_OPTIONS,
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(**act(module.params, module.check_mode))
    except (Unreadable, OSError, ValueError) as problem:
        module.fail_json(msg=str(problem))


if __name__ == "__main__":
    main()
