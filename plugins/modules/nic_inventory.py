#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: nic_inventory
short_description: Read a node's RDMA NICs and their place beside the GPUs
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Reads sysfs, C(rdma), C(ibv_devinfo), C(ethtool), C(ip), C(lldpcli), the NICs' QoS and the settings of sshd in one
    round trip, and changes nothing.
  - What could not be read is absent or null, and RV(unreadable) says why.
options:
  timeout_s:
    description: How long each call of a tool may take.
    type: float
    default: 60
  record:
    description: For this collection's roles. Take the options from the open run, and put the facts in its record.
    type: bool
    default: false
    version_added: "1.1.0"
extends_documentation_fragment:
  - instinct.acceptance.sysroot
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
"""

EXAMPLES = r"""
- name: Read the NICs
  instinct.acceptance.nic_inventory:
  become: true
  register: rdma

- name: List the ports that are not active
  ansible.builtin.debug:
    msg: "{{ rdma.nics | dict2items | rejectattr('value.state', 'eq', 'ACTIVE') | map(attribute='key') | list }}"
"""

RETURN = r"""
nics:
  description:
    - By RDMA device name, front-end NICs included and virtual functions left out.
    - Each has its PCI C(address) and ids, C(state), C(rate_gbit_s), C(netdev), C(speed_mbit_s), C(mtu), C(gids),
      C(firmware), error C(counters), and the PCIe C(hops) up to its root port.
  returned: when the PCI bus could be read
  type: dict
gpus:
  description: By PCI address, as in M(instinct.acceptance.gpu_inventory).
  returned: when the PCI bus could be read
  type: dict
hip_order:
  description: The GPUs' PCI addresses, in the order in which HIP numbers them.
  returned: when the driver is loaded
  type: list
  elements: str
rdma_links:
  description: The C(ifname), C(port), C(state), C(physical_state) and C(netdev) of each line of C(rdma link).
  returned: when there are NICs and the tool ran
  type: list
  elements: dict
verbs:
  description: The C(devices) that the verbs library can open, and its first C(complaint).
  returned: when there are NICs and the tool ran
  type: dict
settings:
  description:
    - By RDMA device, for each Ethernet NIC. C(qos) has the C(priorities) of the 64 DSCPs and those that are
      C(lossless). C(congestion_control) lists priorities, C(routes) is by address, and C(neighbors) come from LLDP.
    - For each of these that is missing, C(absent) or C(unreadable) has the reason.
  returned: when the PCI bus could be read
  type: dict
  version_added: "1.1.0"
own_traffic_class:
  description: C(NCCL_IB_TC) as /etc/environment or a configuration file of RCCL sets it, or null.
    Text if it is no class.
  returned: always
  type: raw
  version_added: "1.1.0"
ping:
  description: The path of C(ping), or null.
  returned: always
  type: str
  version_added: "1.1.0"
ssh:
  description: The C(port) and the public C(host_keys) of the OpenSSH server, or null if there is none.
  returned: when the server's settings could be read
  type: dict
default_address:
  description: The node's IPv4 address on its default route, or null.
  returned: always
  type: str
rccl_plugin:
  description: The path of AMD's RCCL plugin for Pollara, or null.
  returned: always
  type: str
acs:
  description: The ACS control word, in hex, of each PCI device that has one.
  returned: with root privileges
  type: dict
unreadable:
  description: The reason for each source that could not be read.
  returned: always
  type: dict
raw:
  description: The C(source) and C(text) of each tool's output.
  returned: always
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.collect.nics import gather_nics


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "timeout_s": {"type": "float", "default": 60},
            "record": {"type": "bool", "default": False},
            **SYSROOT_OPTIONS,
        },
        supports_check_mode=True,
    )
    try:
        machine = Machine(module.params["sysroot"], module.params["tool_folders"])
    except Unreadable as problem:
        module.fail_json(msg=str(problem))
    module.exit_json(changed=False, **gather_nics(machine, module.params["timeout_s"], with_login=True))


if __name__ == "__main__":
    main()
