#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: rvs_module
short_description: Run a module of the ROCm Validation Suite
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Runs RVS as a detached job. RVS exits 0 when an action fails, so its results are counted instead.
  - The outcome is V(passed) only when every action of the configuration gave a positive result for every GPU.
options:
  module:
    description: The module of RVS.
    type: str
    required: true
    choices: [gpup, gst, iet, mem, pebb, peqt, pbqt, babel]
  model:
    description: The folder of RVS's configurations for this GPU, such as V(MI300X). GST and IET need it, or O(configs).
    type: str
  configs:
    description:
      - Configuration files, of which the first that exists is used. By default, those that AMD's guide names.
      - A relative path starts in RVS's C(conf) folder, and C({model}) stands for O(model).
    type: list
    elements: str
    default: []
  extra_configs:
    description: More configuration files, each of which is run if it exists.
    type: list
    elements: str
    default: []
  runs:
    description: How many times to run. It stops at the first run that does not pass.
    type: int
    default: 1
extends_documentation_fragment:
  - instinct.acceptance.gpu_tool
  - instinct.acceptance.sysroot
  - instinct.acceptance.job
"""

EXAMPLES = r"""
- name: GEMM stress with the MI300X's targets
  instinct.acceptance.rvs_module:
    module: gst
    model: MI300X
  become: true

- name: An hour at full power
  instinct.acceptance.rvs_module:
    module: iet
    configs: [MI355X/iet_stress.conf]
    runs: 6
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
    - Names begin with the action's, except for the C(bandwidth_gbps) of MEM. Of several runs, the lowest is given.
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
configs:
  description: The configuration files that were used. Their text is in RV(raw).
  returned: when the tool ran
  type: list
  elements: str
actions:
  description: The names of their actions.
  returned: when the tool ran
  type: list
  elements: str
actions_without_target:
  description: The GST actions whose target is 0, and which any working GPU passes.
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
from ..module_utils.tools.rvs.tool import RVS


def main() -> None:
    run_as_job(AnsibleModule(**module_arguments(RVS)), RVS)


if __name__ == "__main__":
    main()
