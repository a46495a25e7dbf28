#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: redfish_bios_info
short_description: Read BIOS settings and firmware versions from a BMC
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Reads the BIOS settings that AMD names for Instinct servers, in the same words for every vendor, with the current
    value and that of the next boot kept apart.
extends_documentation_fragment: [instinct.acceptance.bmc]
attributes:
  check_mode:
    description: It only reads.
    support: full
options:
  attributes:
    description: Further attributes to report, by the vendor's name. No others are, since some hold secrets.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Read the BIOS
  delegate_to: localhost
  instinct.acceptance.redfish_bios_info:
    bmc:
      address: "{{ inventory_hostname }}-bmc"
      username: operator
      password: "{{ vault_bmc_password }}"
  register: bios
  failed_when: bios.settings.df_cstates.current | default('unknown') != 'disabled'
"""

RETURN = r"""
settings:
  description: Each setting with its C(attribute), C(current) and C(next_boot), or with C(unreadable), the reason.
  returned: success
  type: dict
  sample: {df_cstates: {attribute: DfCState, current: enabled, next_boot: disabled}}
attributes:
  description: C(current) and C(next_boot) of each attribute that was asked for.
  returned: success
  type: dict
pending:
  description: The names of all attributes that the next boot changes.
  returned: success
  type: list
  elements: str
jobs:
  description: Unfinished BIOS jobs (Dell). While there is one, current values may not be in effect.
  returned: success
  type: list
  elements: str
refused_at_boot:
  description: What the BMC says about values that the last boot did not take.
  returned: success
  type: list
  elements: str
firmware:
  description: Versions of the BMC, and of the GPU bundle and PCIe switches where the BMC lists them.
  returned: success
  type: dict
  sample: {bmc: "01.04.12", bundle_active: "01.25.13.04"}
unreadable:
  description: Under C(firmware), why the versions could not be read.
  returned: success
  type: dict
vendor:
  description: The key under which attribute names are looked up.
  returned: success
  type: str
model:
  description: The server's model.
  returned: success
  type: str
system_id:
  description: The member of C(Systems) that was read.
  returned: success
  type: str
serials:
  description: The system's serial number and SKU.
  returned: success
  type: list
  elements: str
intel:
  description: Whether the host's CPUs are Intel's, which lack most of AMD's settings.
  returned: success
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.remediation.redfish.bios import audit
from ..module_utils.remediation.redfish.errors import RedfishError
from ..module_utils.remediation.redfish.options import BMC_OPTIONS, client_for


def main() -> None:
    options = {**BMC_OPTIONS, "attributes": {"type": "list", "elements": "str", "default": []}}
    module = AnsibleModule(options, supports_check_mode=True)
    bmc = module.params["bmc"]
    try:
        facts = audit(client_for(bmc), bmc["system_id"], module.params["attribute_map"], module.params["attributes"])
    except RedfishError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **facts)


if __name__ == "__main__":
    main()
