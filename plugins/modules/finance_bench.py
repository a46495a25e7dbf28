#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: finance_bench
short_description: Validate and time an FP64 finance workload on each GPU
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Builds the benchmark with the node's own compiler, then runs it as a detached job.
  - The GPUs work at the same time, but take turns for V(black_scholes), which the host's bus limits.
  - A GPU is timed only after its answers have matched known values, a reference on the CPU, and the other GPUs.
  - The outcome is V(failed) if any answer is wrong or unrepeatable. Speed is returned and not judged.
options:
  workload:
    description: The workload.
    type: str
    required: true
    choices: [lmm, barrier, binomial, black_scholes]
  sizes:
    description: Numbers of paths or options, such as V(2000) or V(512K), or the words V(headline) and V(all).
    type: list
    elements: str
    default: [headline]
  backend:
    description: V(hip) builds with C(hipcc), V(cuda) with C(nvcc) and V(cpu) with C(g++).
    type: str
    choices: [hip, cuda, cpu]
    default: hip
  target:
    description: The architecture to build for. By default V(gfx950) for HIP, and V(native) otherwise.
    type: str
  gpus:
    description:
      - PCI addresses. By default every GPU of the backend's maker.
      - The CPU backend runs once, or once in the place of each GPU that is named here.
    type: list
    elements: str
    default: []
  run_key:
    description: The key of the random numbers.
    type: int
    default: 1
  cpu_width:
    description: The wavefront width that the CPU backend imitates, V(32) or V(64).
    type: int
    default: 64
  min_calls:
    description: The fewest warm calls in a launch.
    type: int
    default: 10
  min_seconds:
    description: The least time that a launch's warm calls add up to.
    type: float
    default: 2
  max_calls:
    description: A launch ends as not converged after this many warm calls.
    type: int
    default: 100000
  max_seconds:
    description: A launch ends as not converged after this time.
    type: float
    default: 60
  formula_tolerance:
    description: The relative error allowed in the lattice and the formula.
    type: float
    default: 1.0e-11
  same_numbers_tolerance:
    description: The relative error allowed in Monte Carlo, against a reference that draws the same numbers.
    type: float
    default: 1.0e-9
  standard_errors_tolerance:
    description: The standard errors allowed between a Monte Carlo price and the model's own.
    type: float
    default: 4
  rerun_above:
    description: A GPU is timed once more if it takes longer than this multiple of the median of its peers.
    type: float
    default: 1.05
  timeout_s:
    description: The run is ended after this time, and its outcome is then never V(passed).
    type: float
    default: 86400
  sources:
    description: The C++ files by name. The collection's own are filled in, so leave this out.
    type: dict
extends_documentation_fragment:
  - instinct.acceptance.sysroot
  - instinct.acceptance.job
"""

EXAMPLES = r"""
- name: Price American options on every GPU, at all eight sizes
  instinct.acceptance.finance_bench:
    workload: binomial
    sizes: [all]
  become: true
  register: lattice

- name: Try the same kernels on the CPU
  instinct.acceptance.finance_bench:
    workload: lmm
    backend: cpu
    sizes: [4K]
    max_seconds: 5
  become: true
"""

RETURN = r"""
outcome:
  description: V(passed), V(failed), or V(unknown) when the evidence is missing or a time did not converge.
  returned: when finished
  type: str
problems:
  description: Each reason why the outcome is not V(passed), with the GPU's address and serial number.
  returned: when finished
  type: list
  elements: str
gpus:
  description: By PCI address.
  returned: when the program was built
  type: dict
  contains:
    checks:
      description: Each comparison's C(name), C(size), C(rule), C(tolerance), C(worst_error), C(index) and C(passed).
      type: list
      elements: dict
    measurements:
      description:
        - For each C(size) and C(attempt), the C(time_s), C(throughput_per_s), C(ci_pct), C(spread_pct),
          C(energy_wh), C(energy_source), C(converged), C(void) and all C(launches).
      type: list
      elements: dict
    faults:
      description: Its wrong or unrepeatable answers.
      type: list
      elements: str
    doubts:
      description: The gaps in its evidence.
      type: list
      elements: str
concurrent_gpus:
  description: How many GPUs worked at the same time.
  returned: when the program was built
  type: int
software_fault:
  description: Whether every GPU gave the same wrong answer.
  returned: when the program was built
  type: bool
build:
  description: The C(compiler_version), C(flags), C(source_digest) and C(binary_digest), and whether it was C(cached).
  returned: when the program was built
  type: dict
watch:
  description: The counters and links C(before) and C(after) the run, and the C(fallen_links) and C(kernel_log) of it.
  returned: when finished
  type: dict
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
  description: The C(source) and C(text) of each command's output.
  returned: when finished
  type: list
  elements: dict
job_id:
  description: The job, for M(instinct.acceptance.test_plan).
  returned: when a job was started or attached to
  type: str
finished:
  description: Whether the job has ended.
  returned: when a job was started or attached to
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.jobs.tool_module import module_arguments, run_as_job
from ..module_utils.tools.finance.tool import FINANCE


def main() -> None:
    run_as_job(AnsibleModule(**module_arguments(FINANCE)), FINANCE)


if __name__ == "__main__":
    main()
