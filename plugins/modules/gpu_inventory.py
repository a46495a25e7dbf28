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
options:
  subsets:
    description: What to read. V(static), V(firmware), V(idle) and V(counters) come from amd-smi.
    type: list
    elements: str
    choices: [all, jobs, host, tools, bios, os_settings, pci, static, firmware, idle, counters, kernel_log]
    default: [all]
  load_driver:
    description: Run C(modprobe amdgpu) first if a GPU has no driver. Never in check mode.
    type: bool
    default: false
  timeout_s:
    description: How long each call of a tool may take. A tool that hangs is not called again.
    type: float
    default: 60
  programs:
    description: Programs to look for, each with a list of places. A place is a path, a pattern, or a plain name.
    type: dict
    default: {}
    version_added: "1.1.0"
extends_documentation_fragment:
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
    - With V(counters), the driver adds C(gpu_metrics) (its C(version), C(xgmi_rate_gbps) and C(xgmi_width)) and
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
    GPU stack's variables in C(environment), and each RDMA device's C(model) and C(version) in C(nic_firmware).
  returned: with subset V(host)
  type: dict
tools:
  description: Each known tool's C(path), which is null if it is not installed.
  returned: with subset V(tools)
  type: dict
programs:
  description: Where each of O(programs) was found, or null.
  returned: when O(programs) is given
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
  returned: with subset V(kernel_log), when a log could be read
  type: dict
jobs:
  description: Test jobs that are running or not yet collected.
  returned: with subset V(jobs)
  type: list
  elements: dict
job_ids:
  description: Every test job that the node keeps, oldest first.
  returned: with subset V(jobs)
  type: list
  elements: str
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
from ansible.module_utils.common.validation import check_type_list

from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.collect.gather import SUBSETS, gather, load_driver, needs_driver


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "subsets": {"type": "list", "elements": "str", "choices": ["all", *SUBSETS], "default": ["all"]},
            "load_driver": {"type": "bool", "default": False},
            "timeout_s": {"type": "float", "default": 60},
            "programs": {"type": "dict", "default": {}},
            **SYSROOT_OPTIONS,
        },
        supports_check_mode=True,
    )
    params = module.params
    try:
        machine = Machine(params["sysroot"], params["tool_folders"])
    except Unreadable as problem:
        module.fail_json(msg=str(problem))
    loading = params["load_driver"] and not module.check_mode and needs_driver(machine)
    was_loaded = machine.exists("/sys/module/amdgpu")
    refusal = load_driver(machine) if loading else ""
    subsets = SUBSETS if "all" in params["subsets"] else params["subsets"]
    programs = {name: check_type_list(places) for name, places in params["programs"].items()}
    facts = gather(machine, subsets, params["timeout_s"], programs)
    if refusal:
        facts["unreadable"]["modprobe"] = refusal
    loaded = loading and not refusal and not was_loaded
    module.exit_json(changed=loaded, driver_loaded_now=loaded, **facts)


if __name__ == "__main__":
    main()
