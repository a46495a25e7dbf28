#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_inventory
short_description: Read a server's AMD GPUs, their PCIe links and the host around them
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Reads everything in one round trip and applies no limits. Also available as C(instinct.acceptance.gpu_info).
  - Works with the driver unloaded, with amd-smi missing or hanging, and without root.
    What could not be read is absent or null, and RV(unreadable) says why.
seealso:
  - module: instinct.acceptance.gpu_facts
options:
  load_driver:
    description: Run C(modprobe amdgpu) first if a GPU has no driver. Never in check mode.
    type: bool
    default: false
  earlier_boot:
    description: A boot id. If the node has rebooted since, the journal from that boot on is read too.
    type: str
    version_added: "1.1.0"
  programs:
    version_added: "1.1.0"
  scripts:
    version_added: "1.1.0"
  record:
    description: For this collection's roles. Take the options from the open run, and put the facts in its record.
    type: bool
    default: false
    version_added: "1.1.0"
extends_documentation_fragment:
  - instinct.acceptance.inventory
  - instinct.acceptance.sysroot
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
"""

EXAMPLES = r"""
- name: Read the GPUs and their error counters
  instinct.acceptance.gpu_inventory:
    subsets: [static, counters]
  become: true
  register: inventory

- name: Show the serial numbers
  ansible.builtin.debug:
    msg: "{{ inventory.gpus.values() | map(attribute='serial') | list }}"
"""

RETURN = r"""
gpus:
  description:
    - Each AMD GPU by PCI address, with C(vendor_id), C(device_id), C(driver), C(numa_node), C(bar_address),
      C(unique_id), C(serial), C(compute_partition) and C(memory_partition).
    - C(hops) lists the GPU and each bridge up to the root port, with C(address), C(speed_gts), C(width),
      C(max_speed_gts), C(max_width), C(errors) (the DevSta flags that are set), C(responding) and C(aer).
    - amd-smi adds C(smi_index), C(kfd_id), C(market_name), C(oam_id), C(vram_mib), C(power_cap_w), C(vbios),
      C(firmware), C(idle_samples), C(vram_used_mib), C(counters), C(xgmi_links), C(xgmi_rate_gbps), C(xgmi_width)
      and C(bad_pages). C(firmware_unread) names the firmware that it lists with no version.
    - C(ecc_block_state) says which blocks report errors, and C(ecc_blocks) holds their counts.
      The totals in C(counters) leave out any block that has none.
    - With V(counters), the driver adds C(gpu_metrics) (its C(version), C(xgmi_rate_gbps), C(xgmi_width) and
      C(xgmi_links_down)) and
      C(xgmi_links_trained).
  returned: when the PCI bus could be read
  type: dict
driver:
  description: Whether amdgpu is C(loaded), its C(version), and whether the C(kfd) device exists.
  returned: with any subset that reads GPUs
  type: dict
driver_loaded_now:
  description: Whether this task loaded the driver.
  returned: success
  type: bool
os_settings:
  description: Live C(numa_balancing), enabled C(deep_idle_states), this login's C(limits), each device's C(acs)
    control word, and the C(multi_rail) sysctls.
  returned: with subset V(os_settings)
  type: dict
next_boot:
  description: The C(cmdline) of the default boot entry, and under C(amdgpu) what loads the driver if it is blacklisted.
  returned: with subset V(os_settings)
  type: dict
host:
  description: C(hostname), C(os), C(kernel), C(boot_id), C(cmdline), C(cpu), C(memory_kib), C(rocm), C(dmi), the
    GPU stack's variables in C(environment), and each RDMA device's C(model), C(version), C(guid) and C(address)
    in C(nic_firmware).
  returned: with subset V(host)
  type: dict
hardware:
  description:
    - C(cpus), C(dimms), C(drives) and C(power_supplies) list the parts that are fitted, each with C(slot), C(model)
      and C(serial). A placeholder such as C(Not Specified) is null.
    - C(dimm_slots) lists the empty slots too, and C(empty_supply_bays) the bays without a supply.
    - A drive has its C(device), C(bay), C(firmware), link C(width) and, from nvme-cli, its C(health).
    - C(memory_errors) has EDAC's counts that are not 0. C(power_sensors) and C(event_log) come from ipmitool.
    - C(absent) says why a source is not there at all, such as a program that is not installed.
  returned: with subset V(hardware)
  type: dict
  version_added: "1.1.0"
network:
  description: The RDMA NICs with their settings. C(adapters) and C(transceivers) list the parts, each with C(slot),
    C(model) and C(serial).
  returned: with subset V(network)
  type: dict
  version_added: "1.1.0"
tools:
  description: Each known tool's C(path), which is null if it is not installed.
  returned: with subset V(tools)
  type: dict
programs:
  description: Where each of O(programs) was found, or null.
  returned: when O(programs) is given
  type: dict
  version_added: "1.1.0"
scripts:
  description: >-
    The SHA-256 of each of O(scripts), without its comments and its variables for logging, or null.
    V(with logging) follows if it sets any.
  returned: when O(scripts) is given
  type: dict
  version_added: "1.1.0"
versions:
  description: The C(amd_smi), C(rocm) and C(driver) versions that amd-smi reports. One that is N/A or an error is null.
  returned: with subset V(static)
  type: dict
bios:
  description: C(iommu_units), C(cpu_numa_nodes) and C(smt_active).
  returned: with subset V(bios)
  type: dict
kernel_log:
  description: C(entries) samples every kind of complaint since boot, each with C(severity), C(category), C(address),
    C(line) and a C(count) of events. C(gap) says why the log is not whole, and is empty when it is.
    C(span_s) has the seconds since boot of its first and last line.
  returned: with subset V(kernel_log), when a log could be read
  type: dict
earlier_log:
  description: As the C(entries) of RV(kernel_log), for the boots from O(earlier_boot) up to this one.
  returned: when the node has rebooted since O(earlier_boot), and the journal has kept that boot
  type: list
  elements: dict
  version_added: "1.1.0"
jobs:
  description: Test jobs that are running or not yet collected.
  returned: with subset V(jobs)
  type: list
  elements: dict
copy_ids:
  description: The ids of the copies that the node keeps of evidence against it.
  returned: with subset V(jobs)
  type: list
  elements: str
  version_added: "1.1.0"
oldest_job_age_s:
  description: The seconds since the oldest of RV(jobs) began.
  returned: when RV(jobs) is not empty
  type: float
  version_added: "1.1.0"
job_ids:
  description: Every test job that the node keeps, oldest first.
  returned: with subset V(jobs)
  type: list
  elements: str
fabric_watches:
  description: As RV(jobs), for those that only watch the node during a fabric job.
  returned: with subset V(jobs)
  type: list
  elements: dict
  version_added: "1.1.0"
subsets:
  description: The subsets that were read.
  returned: success
  type: list
  elements: str
unreadable:
  description: The reason for each source that could not be read.
  returned: success
  type: dict
  sample: {"amd-smi static": "amd-smi did not answer within 60 s"}
raw:
  description: The C(source) and C(text) of the files and commands behind the facts.
  returned: success
  type: list
  elements: dict
privileged:
  description: Whether the module ran as root.
  returned: success
  type: bool
simulated:
  description: Whether O(sysroot) was used.
  returned: success
  type: bool
replay:
  description: Whether O(sysroot) is an unpacked capture.
  returned: success
  type: bool
  version_added: "1.1.0"
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.facts import Inventory
from ..module_utils.base.machine import Unreadable
from ..module_utils.collect.gather import INVENTORY_OPTIONS, InventoryParams, take_inventory


def act(params: InventoryParams, check_mode: bool) -> Inventory:
    """Options that are left out have their defaults. Raises Unreadable."""
    facts = take_inventory(params, may_load_driver=params.get("load_driver", False) and not check_mode)
    return {**facts, "changed": facts["driver_loaded_now"]}


def main() -> None:
    options = {**INVENTORY_OPTIONS, **{name: {"type": "bool", "default": False} for name in ("load_driver", "record")}}
    module = AnsibleModule({**options, "earlier_boot": {"type": "str"}}, supports_check_mode=True)
    try:
        module.exit_json(**act(module.params, module.check_mode))
    except Unreadable as problem:
        module.fail_json(msg=str(problem))


if __name__ == "__main__":
    main()
