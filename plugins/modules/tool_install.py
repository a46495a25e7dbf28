#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: tool_install
short_description: Do a node's part in installing the test tools
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - It changes nothing on a node that is at work.
  - Private to this collection's roles, and free to change. Include the role C(prepare) instead.
options:
  step:
    description:
      - V(status) says what the node has.
      - V(begin) makes the working folder.
      - V(vet) says which of O(packages) can safely be installed.
      - V(add_packages) and V(remove_packages) run zypper, or a simulated node's package manager.
      - V(build) leaves an archive, and V(install) puts one in use.
      - V(note_packages) puts packages on record, V(tidy) removes the working folder, and V(remove) the tools.
    type: str
    required: true
    choices: [status, begin, vet, add_packages, note_packages, build, install, tidy, remove_packages, remove]
  question:
    description: What V(status) looks for.
    type: dict
  order:
    description: The tool to build or install.
    type: dict
  manager:
    description: The node's package manager.
    type: str
    choices: [apt, dnf, zypper]
  packages:
    description: Their names, or the paths of their files.
    type: list
    elements: str
    default: []
  tool_packages:
    description: The names of those that are to be removed with the tools.
    type: list
    elements: str
    default: []
extends_documentation_fragment: [instinct.acceptance.sysroot]
attributes:
  check_mode:
    description: Only V(status) does anything.
    support: full
"""

EXAMPLES = r"""
- name: Remove the tools that were built
  become: true
  instinct.acceptance.tool_install:
    step: remove
"""

RETURN = r"""
status:
  description: The kind of node, and the programs and tools that it has.
  returned: with O(step=status)
  type: dict
safe:
  description: The packages that can be installed.
  returned: with O(step=vet)
  type: list
  elements: str
problem:
  description: Why a package was left out, or a tool was not built or installed. The task does not fail for it.
  returned: with V(vet), V(build) and V(install)
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Facts, Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.base.secrets import without_secrets
from ..module_utils.remediation.tools import packages
from ..module_utils.remediation.tools.builds import Workshop
from ..module_utils.remediation.tools.status import tool_status

STEPS = [
    "status",
    "begin",
    "vet",
    "add_packages",
    "note_packages",
    "build",
    "install",
    "tidy",
    "remove_packages",
    "remove",
]


def _make(shop: Workshop, params: Facts) -> Facts:
    """One tool that fails does not keep a node from the others."""
    try:
        (shop.build if params["step"] == "build" else shop.install)(params["order"])
    except (Unreadable, OSError) as problem:
        return {"changed": False, "problem": f"{params['order']['name']}: {problem}".splitlines()}
    return {"changed": True, "problem": []}


def act(params: Facts) -> Facts:
    machine, step, names = Machine(params["sysroot"], params["tool_folders"]), params["step"], params["packages"]
    if step == "status":
        return {"changed": False, "status": tool_status(machine, params["question"])}
    with (shop := Workshop(machine)).in_use():
        if step in ("build", "install"):
            return _make(shop, params)
        if step == "vet":
            safe, refusals = packages.vet(machine, params["manager"], names)
            return {"changed": False, "safe": safe, "problem": list(map(without_secrets, refusals))}
        if step == "note_packages":
            shop.note_packages(names, params["tool_packages"])
        elif step in ("add_packages", "remove_packages"):
            packages.change(machine, params["manager"], names, remove=step == "remove_packages")
        elif step != "begin":
            (shop.tidy if step == "tidy" else shop.remove)()
    return {"changed": step not in ("begin", "tidy")}


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    module = AnsibleModule(
        {
            "step": {"type": "str", "required": True, "choices": STEPS},
            "question": {"type": "dict"},
            "order": {"type": "dict"},
            "manager": {"type": "str", "choices": list(packages.MANAGERS)},
            "packages": names,
            "tool_packages": names,
            **SYSROOT_OPTIONS,
        },
        required_if=[
            ("step", "status", ["question"]),
            *(("step", step, ["order"]) for step in ("build", "install")),
            *(("step", step, ["manager"]) for step in ("vet", "add_packages", "remove_packages")),
        ],
        supports_check_mode=True,
    )
    if module.check_mode and module.params["step"] != "status":
        module.exit_json(changed=True)
    try:
        result = act(module.params)
    except (Unreadable, OSError) as problem:
        module.fail_json(msg=without_secrets(str(problem)))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
