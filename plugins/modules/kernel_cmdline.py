#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: kernel_cmdline
short_description: Read, set and restore kernel arguments
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Reads the running command line and that of the next boot as the kernel does (repeated keys, comma lists, quotes
    and C(--)), and says which wanted arguments are missing or overridden.
  - With O(state), changes the next boot on Ubuntu, Debian, the RHEL family and SLES. Unrelated tokens and list
    members stay, and conflicting ones go. The generated boot entry is read back, and if any step fails every file is
    put back. It never reboots.
attributes:
  check_mode:
    description: Shows what would change, and changes nothing.
    support: full
  diff_mode:
    description: Shows the lines that change in each file and boot entry.
    support: full
options:
  arguments:
    description:
      - Kernel arguments, such as V(iommu=pt). Give a YAML list, since Ansible splits plain text at commas.
      - With O(state=absent), V(pci=noaer) removes one list member and a bare V(pci) every token with that key.
    type: list
    elements: str
    default: []
  intel_arguments:
    description: Added to O(arguments) on a host with Intel CPUs.
    type: list
    elements: str
    default: []
  amd_arguments:
    description: Added to O(arguments) on a host with AMD CPUs.
    type: list
    elements: str
    default: []
  state:
    description:
      - Without it, the module only reads, and needs root only where the boot files do.
      - V(restored) undoes every change that this module has made since the last V(restored).
    type: str
    choices: [present, absent, restored]
  force:
    description: With O(state=restored), also put back a file that someone has edited since.
    type: bool
    default: false
  warn_no_driver:
    description: Warn if the next boot blacklists amdgpu and nothing loads it. Turn it off if a later task sees to that.
    type: bool
    default: true
    version_added: "1.1.0"
extends_documentation_fragment:
  - instinct.acceptance.sysroot
notes:
  - Refuses tokens that a shell or grubby could misread, tokens that decide whether the node boots (such as C(root)),
    and hosts that boot from the network or from an image.
  - Refuses to generate a menu whose default entry lacks its kernel or initrd, and warns of one that already does.
  - Previous files are kept in C(/var/lib/instinct-acceptance/previous/kernel.json).
"""

EXAMPLES = r"""
- name: See whether passthrough is in effect
  instinct.acceptance.kernel_cmdline:
    arguments: [iommu=pt]
  register: cmdline
  failed_when: cmdline.running.unmet | length > 0

- name: Stage arguments for the next boot
  become: true
  instinct.acceptance.kernel_cmdline:
    arguments: [pci=realloc=off, pci=bfsort, iommu=pt]
    intel_arguments: [intel_iommu=on]
    state: present

- name: Undo that
  become: true
  instinct.acceptance.kernel_cmdline:
    state: restored
"""

RETURN = r"""
running:
  description: The command line of the running kernel.
  returned: success
  type: dict
  contains:
    line:
      description: The content of C(/proc/cmdline).
      type: str
    unmet:
      description:
        - One entry for each argument that is not as wanted, with C(argument), C(state) (V(missing), V(overridden), or
          V(present) for one that should be absent) and C(by), the token responsible.
      type: list
      elements: dict
      sample: [{argument: iommu=pt, state: overridden, by: iommu=nopt}]
next_boot:
  description: The default boot entry. In check mode, as it would be.
  returned: success
  type: dict
  contains:
    line:
      description: Its arguments, or null when they cannot be read.
      type: str
    unmet:
      description: As RV(running.unmet), or null.
      type: list
      elements: dict
    unreadable:
      description: Why the entry cannot be read, or null.
      type: str
reboot_required:
  description: Whether a reboot would bring a wanted change into effect, whichever run staged it.
  returned: success
  type: bool
commands:
  description: The commands that were run, or would be.
  returned: with O(state)
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.base.secrets import without_secrets_within
from ..module_utils.remediation.boot.arguments import read, restore, stage
from ..module_utils.remediation.boot.driver import NO_DRIVER, about_host, lacks_driver
from ..module_utils.remediation.boot.edit import Wish
from ..module_utils.remediation.boot.images import boot_problem
from ..module_utils.remediation.changes import PROBLEMS


def main() -> None:
    module = AnsibleModule(
        {
            "arguments": {"type": "list", "elements": "str", "default": []},
            "intel_arguments": {"type": "list", "elements": "str", "default": []},
            "amd_arguments": {"type": "list", "elements": "str", "default": []},
            "state": {"type": "str", "choices": ["present", "absent", "restored"]},
            "force": {"type": "bool", "default": False},
            "warn_no_driver": {"type": "bool", "default": True},
            **SYSROOT_OPTIONS,
        },
        supports_check_mode=True,
    )
    params = module.params
    try:
        machine = Machine(params["sysroot"], params["tool_folders"])
        arguments = params["arguments"]
        for option, vendor in (("intel_arguments", "GenuineIntel"), ("amd_arguments", "AuthenticAMD")):
            if params[option] and vendor in machine.read_text("/proc/cpuinfo"):
                arguments = arguments + params[option]
        wish = Wish.of(arguments, params["state"] == "absent")
        if params["state"] is None:
            result = read(machine, wish)
        elif params["state"] == "restored":
            result = restore(machine, module.check_mode, params["force"])
        else:
            result = stage(machine, wish, module.check_mode)
        if params["state"]:
            if unbootable := boot_problem(machine):
                module.warn(about_host(machine, f"do not reboot: {unbootable}"))
            if params["warn_no_driver"] and lacks_driver(machine, result["next_boot"]["line"] or ""):
                module.warn(about_host(machine, NO_DRIVER))
    except PROBLEMS as problem:
        module.fail_json(msg=without_secrets_within(str(problem)))
    module.exit_json(**without_secrets_within({"changed": False, **result}))


if __name__ == "__main__":
    main()
