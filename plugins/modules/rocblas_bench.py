#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: rocblas_bench
short_description: Run a GEMM of AMD's acceptance guide on each GPU
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Runs rocblas-bench as a detached job, on one GPU after another, and returns the best rate of each.
options:
  gemm:
    description: The GEMM, by the guide's name for it. The command that the guide calls BF16 uses FP16 inputs.
    type: str
    required: true
    choices: [fp32, bf16, int8]
  runs:
    description: How many times to run on each GPU. Every run must be whole.
    type: int
    default: 3
extends_documentation_fragment:
  - instinct.acceptance.gpu_tool
  - instinct.acceptance.sysroot
  - instinct.acceptance.job
"""

EXAMPLES = r"""
- name: The best of five FP32 runs on each GPU
  instinct.acceptance.rocblas_bench:
    gemm: fp32
    runs: 5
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
    - There is one for each GPU, named C(gemm_gflops).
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
from ..module_utils.tools.rocblas_bench.tool import ROCBLAS_BENCH


def main() -> None:
    run_as_job(AnsibleModule(**module_arguments(ROCBLAS_BENCH)), ROCBLAS_BENCH)


if __name__ == "__main__":
    main()
