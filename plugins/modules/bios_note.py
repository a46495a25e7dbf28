#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: bios_note
short_description: Keep a note on the node that a remedy has changed its BIOS
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - The previous values are on the controller. The note lets a rollback that lacks them know that it does.
  - Private to this collection's roles, and free to change. Include the role C(remedy_bios) instead.
options:
  state:
    description: Without it, the note is only read.
    type: str
    choices: [present, absent]
  backup:
    description: Where the previous values are, on the controller.
    type: str
extends_documentation_fragment: [instinct.acceptance.sysroot]
attributes:
  check_mode:
    description: Only reads.
    support: full
"""

EXAMPLES = r"""
- name: See whether the BIOS was changed
  become: true
  instinct.acceptance.bios_note:
"""

RETURN = r"""
backup:
  description: What the note said, or nothing.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.remediation.changes import PROBLEMS
from ..module_utils.remediation.saved import Saved


def main() -> None:
    module = AnsibleModule(
        {"state": {"type": "str", "choices": ["present", "absent"]}, "backup": {"type": "str"}, **SYSROOT_OPTIONS},
        required_if=[("state", "present", ["backup"])],
        supports_check_mode=True,
    )
    params = module.params
    try:
        machine = Machine(params["sysroot"])
        found = Saved.load(machine, "bios")
        wanted = {"present": Saved(notes={"backup": params["backup"]}), "absent": Saved()}.get(params["state"], found)
        if wanted != found and not module.check_mode:
            wanted.store(machine, "bios")
    except PROBLEMS as problem:
        module.fail_json(msg=str(problem))
    module.exit_json(changed=wanted != found, backup=found.notes.get("backup", ""))


if __name__ == "__main__":
    main()
