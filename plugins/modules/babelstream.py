#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: babelstream
short_description: Measure the memory bandwidth of all GPUs at once with BabelStream
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Starts one C(hip-stream) for each GPU, all at the same time, as a detached job. MPI is not needed.
  - The outcome is V(failed) when BabelStream's own validation fails, although it then exits 0.
options:
  iterations:
    description: How many times each kernel runs.
    type: int
    default: 50
  array_size:
    description: The number of doubles in each array.
    type: int
    default: 268435456
extends_documentation_fragment:
  - instinct.acceptance.gpu_tool
  - instinct.acceptance.sysroot
  - instinct.acceptance.job
"""

EXAMPLES = r"""
- name: Memory bandwidth as AMD's guide measures it
  instinct.acceptance.babelstream:
    path: /opt/BabelStream/build/hip-stream
  become: true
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
    - Each GPU has C(copy_mbps), C(mul_mbps), C(add_mbps), C(triad_mbps) and C(dot_mbps).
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
from ..module_utils.tools.babelstream.tool import BABELSTREAM


def main() -> None:
    run_as_job(AnsibleModule(**module_arguments(BABELSTREAM)), BABELSTREAM)


if __name__ == "__main__":
    main()
