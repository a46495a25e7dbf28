#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: transferbench
short_description: Measure copy bandwidth between GPUs with TransferBench
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Runs TransferBench as a detached job, and returns the bandwidth of every GPU pair as well as the average.
options:
  test:
    description: The all-to-all preset, the peer-to-peer preset, or the six tests of TransferBench's C(example.cfg).
    type: str
    required: true
    choices: [a2a, p2p, examples]
extends_documentation_fragment:
  - instinct.acceptance.gpu_tool
  - instinct.acceptance.sysroot
  - instinct.acceptance.job
"""

EXAMPLES = r"""
- name: All GPUs send to all others
  instinct.acceptance.transferbench:
    test: a2a
  become: true
  register: a2a

- name: Show the slowest pair
  ansible.builtin.debug:
    msg: "{{ a2a.figures | selectattr('peer') | min(attribute='value') }}"
"""

RETURN = r"""
outcome:
  description: V(passed), V(failed), or V(unknown) when the output is missing, cut short or leaves out a GPU.
  returned: when finished
  type: str
problems:
  description: Each reason why the outcome is not V(passed).
  returned: when finished
  type: list
  elements: str
figures:
  description:
    - Each C(value) with its C(name), which ends in the unit, and the C(gpu) and C(peer) that it belongs to, if any.
    - V(a2a) gives C(average_gbps) and C(pair_gbps). V(p2p) gives the same after C(one_way_) and C(two_way_).
    - V(examples) gives C(test1_gbps) to C(test6_gbps), with C(test3_forward_gbps) and C(test3_back_gbps) for test 3.
  returned: when the tool ran
  type: list
  elements: dict
faults:
  description: The C(kind), C(subject) and C(text) of each failure that the tool reported.
  returned: when the tool ran
  type: list
  elements: dict
gpus:
  description: The PCI addresses, in HIP's order.
  returned: when the tool ran
  type: list
  elements: str
problem_codes:
  description: A code for each of RV(problems), such as V(failure), V(output) or V(cut_short).
  returned: when finished
  type: list
  elements: str
  version_added: "1.1.0"
sensors:
  description: For each of C(gpus), its C(peak), C(limit), C(mean_at_work) and C(throttled_percent) during the run.
  returned: when finished
  type: dict
  version_added: "1.1.0"
hardware_faults:
  description: The C(subject), C(code) and C(text) of each fault during the run. See O(fail_on_hardware_faults).
  returned: when finished
  type: list
  elements: dict
  version_added: "1.1.0"
raw:
  description: The C(source) and C(text) of each command's output, and of the kernel log.
  returned: when finished
  type: list
  elements: dict
job_id:
  description: The job, for M(instinct.acceptance.test_plan).
  returned: when a job was started or attached to
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.jobs.tool_module import module_arguments, run_as_job
from ..module_utils.tools.transferbench.tool import TRANSFERBENCH


def main() -> None:
    run_as_job(AnsibleModule(**module_arguments(TRANSFERBENCH)), TRANSFERBENCH)


if __name__ == "__main__":
    main()
