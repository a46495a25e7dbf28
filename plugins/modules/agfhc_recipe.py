#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: agfhc_recipe
short_description: Run a recipe or a timed test of AMD's GPU Field Health Check
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Runs AGFHC as a detached job, in a new output folder, and returns the result of each test.
  - The outcome is V(passed) only when the exit status, the console's summary and results.json agree that tests ran
    and passed. It is V(failed) when any of them, or any row, says that a test failed.
options:
  recipe:
    description: A recipe's name, such as V(all_lvl5), or the path of a recipe file.
    type: str
  test:
    description: A single test, such as V(minihpl). Its letter case is taken from C(agfhc --list).
    type: str
  duration:
    description: How long O(test) runs, as a number followed by C(s), C(m) or C(h).
    type: str
  iterations:
    description: How many times to run.
    type: int
    default: 1
  extra_args:
    description: More arguments for AGFHC. They are returned in RV(command), since some weaken the run.
    type: list
    elements: str
    default: []
  path:
    description: The AGFHC program, if it is not in one of the usual folders.
    type: str
  timeout_s:
    description: The run is ended after this time, and its outcome is V(unknown).
    type: float
    default: 86400
extends_documentation_fragment:
  - instinct.acceptance.sysroot
  - instinct.acceptance.job
"""

EXAMPLES = r"""
- name: Two passes over the HBM
  instinct.acceptance.agfhc_recipe:
    recipe: hbm_lvl5
    iterations: 2
  become: true

- name: Start two hours of miniHPL and go on
  instinct.acceptance.agfhc_recipe:
    test: minihpl
    duration: 120m
    wait: false
  become: true
"""

RETURN = r"""
outcome:
  description: V(passed), V(failed), or V(unknown) when the evidence is missing, cut short or contradictory.
  returned: when finished
  type: str
problems:
  description: Each reason why the outcome is not V(passed).
  returned: when finished
  type: list
  elements: str
disagreements:
  description: Where the console's rows and the records of results.json do not line up. This leaves the outcome alone.
  returned: when AGFHC ran and reported no failure
  type: list
  elements: str
skipped_tests:
  description: The tests that AGFHC skipped. Any makes the outcome V(unknown).
  returned: when AGFHC ran and reported no failure
  type: list
  elements: str
gpu_count:
  description: How many GPUs results.json lists, or null.
  returned: when AGFHC ran
  type: int
seconds:
  description: How long AGFHC ran, by the node's clock.
  returned: when AGFHC ran
  type: float
tests:
  description: The C(test), C(state), C(status), C(action) and C(subjects) of each record in results.json.
  returned: when AGFHC ran
  type: list
  elements: dict
console:
  description: The console's C(rows), totals, C(elapsed_s), C(exit_name), C(product), C(gpus), C(mode) and C(checks).
  returned: when AGFHC ran
  type: dict
command:
  description: The arguments as run.
  returned: when AGFHC ran
  type: list
  elements: str
exit_code:
  description: AGFHC's exit status.
  returned: when AGFHC ran
  type: int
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
  description: The C(source) and C(text) of the console, results.json and the kernel log.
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
from ..module_utils.tools.agfhc.tool import AGFHC


def main() -> None:
    run_as_job(AnsibleModule(**module_arguments(AGFHC)), AGFHC)


if __name__ == "__main__":
    main()
