# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  wait:
    description:
      - Wait for the end of the run. It is detached from the start either way, and survives a lost connection.
      - While it runs, the same task attaches to it. M(instinct.acceptance.test_plan) reads its result at any time.
    type: bool
    default: true
  env:
    description: Environment variables for the tool. They are kept in the evidence, so put no secret here.
    type: dict
    default: {}
  fail_on_hardware_faults:
    description:
      - Fail if the hardware showed a fault during the run, even though the tool passed.
      - The faults are returned as C(hardware_faults) either way. The C(code) of each is V(counter_grew) (a fatal error
        counter, such as that of uncorrectable ECC errors), V(counter_not_zero) (one that had counted before the run),
        V(link_fell) (a PCIe or xGMI link that slowed or narrowed), V(gpu_missing), V(cper_record), V(kernel_log)
        or V(rebooted).
      - Its C(subject) is a PCI address, V(reboot), or V(host) where the kernel log names no device.
      - Only the node that runs the task is watched. The task warns if its counters or its log could not be read.
    type: bool
    default: true
    version_added: "1.1.0"
  plan:
    description:
      - For this collection's roles. Run nothing now, and add this tool's tests of the named stage to the nodes' plans.
    type: str
    version_added: "1.1.0"
attributes:
  check_mode:
    description: Can run in check mode.
    support: partial
    details: The options are validated and the task is skipped, because no load may start in check mode.
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
notes:
  - Needs root. A node runs one job at a time, and keeps its logs under C(/var/lib/instinct-acceptance/jobs).
  - The task fails unless the tool's own outcome is V(passed). Limits are for the caller to apply.
  - The result names the load as C(kind) and C(params), by which
    P(instinct.acceptance.findings#filter) can judge it.
"""
