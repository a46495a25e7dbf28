#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: redfish_bios
short_description: Stage BIOS settings for the next boot through a BMC
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Stages the values that differ from those of the next boot, and reads them back. It never reboots.
  - Where a preset would override a setting, the preset is set to its custom value as well.
  - On Dell it has the BMC schedule a job, and refuses while another job or someone else's values are waiting.
extends_documentation_fragment: [instinct.acceptance.bmc]
attributes:
  check_mode:
    description: Shows what would be staged, and sends nothing.
    support: full
  diff_mode:
    description: Shows each attribute that changes.
    support: full
options:
  settings:
    description:
      - Settings in the words of M(instinct.acceptance.redfish_bios_info).
      - A list means that any of its values will do; otherwise the first that the BIOS offers is staged.
      - V(any) leaves a setting alone.
    type: dict
    default: {}
  attributes:
    description: Values by the vendor's own attribute names. An unknown name is always an error.
    type: dict
    default: {}
  unsupported:
    description: What to do when this BIOS lacks one of O(settings) or its value. V(fail) stages nothing.
    type: str
    choices: [fail, warn]
    default: fail
  state:
    description: V(restored) stages the values in O(backup), and removes that file once they are in effect.
    type: str
    choices: [present, restored]
    default: present
  backup:
    description: A file for this one server, in which previous values are saved before anything is staged.
    type: path
  missing_backup:
    description:
      - What V(restored) does when O(backup) does not exist.
      - Neither happens after a restore, or after a run that had nothing to change. Those leave an empty file beside
        O(backup), with C(.none) added to its name.
    type: str
    choices: [fail, warn]
    default: fail
    version_added: "1.1.0"
  serial:
    description: The server's serial number. A BMC that reports another is refused.
    type: str
"""

EXAMPLES = r"""
- name: Stage what AMD asks for on an MI355X server
  delegate_to: localhost
  instinct.acceptance.redfish_bios:
    bmc:
      address: "{{ inventory_hostname }}-bmc"
      username: operator
      password: "{{ vault_bmc_password }}"
    settings:
      iommu: enabled
      df_cstates: disabled
      numa_nodes_per_socket: [nps1, nps2, nps4]
    backup: bios-previous/{{ inventory_hostname }}.json
"""

RETURN = r"""
pending:
  description: C(before) and C(after) of each wanted attribute that the next boot changes.
  returned: success
  type: dict
  sample: {DfCState: {before: Enabled, after: Disabled}}
other_pending:
  description: Attributes that someone else has staged, and that the same reboot would apply.
  returned: success
  type: list
  elements: str
unsupported:
  description: Why each setting that was left out could not be staged.
  returned: with O(state=present)
  type: dict
backup_missing:
  description: Whether nothing was restored because O(backup) does not exist.
  returned: with O(state=restored)
  type: bool
  version_added: "1.1.0"
reboot_required:
  description: Whether wanted values are waiting for a reboot, whichever run staged them.
  returned: success
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.remediation.redfish.errors import RedfishError
from ..module_utils.remediation.redfish.options import BMC_OPTIONS, client_for
from ..module_utils.remediation.redfish.staging import Stager


def main() -> None:
    module = AnsibleModule(
        {
            **BMC_OPTIONS,
            "settings": {"type": "dict", "default": {}},
            "attributes": {"type": "dict", "default": {}},
            "unsupported": {"type": "str", "choices": ["fail", "warn"], "default": "fail"},
            "state": {"type": "str", "choices": ["present", "restored"], "default": "present"},
            "backup": {"type": "path"},
            "missing_backup": {"type": "str", "choices": ["fail", "warn"], "default": "fail"},
            "serial": {"type": "str"},
        },
        required_if=[("state", "restored", ["backup"])],
        supports_check_mode=True,
    )
    params, bmc = module.params, module.params["bmc"]
    try:
        stager = Stager(
            client_for(bmc),
            bmc["system_id"],
            params["attribute_map"],
            params["backup"],
            params["serial"],
            module.check_mode,
        )
        if params["state"] == "restored":
            result = stager.restore(params["missing_backup"] == "warn")
        else:
            result = stager.stage(params["settings"], params["attributes"], params["unsupported"] == "warn")
    except RedfishError as error:
        module.fail_json(msg=str(error))
    for setting, reason in result.get("unsupported", {}).items():
        module.warn(f"BIOS setting {setting} was left alone: {reason}")
    if result.get("backup_missing"):
        module.warn(f"The BIOS was not restored: there are no previous values in {params['backup']}")
    if result["other_pending"]:
        module.warn(f"BMC {bmc['address']} also has these waiting for a reboot: {', '.join(result['other_pending'])}")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
