#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: rccl_perf
short_description: Run one rccl-tests collective on a node, or from it across several
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Runs the program as a detached job under a time limit, and returns every row with both placements.
  - The module fails unless the run is whole. That takes exit status 0, one table with its closing lines, the expected
    ranks on the expected number of hosts, every size, and no wrong values. It applies no bandwidth limit.
  - With O(hosts), run it on one node only. Every variable in O(env) reaches every rank.
options:
  collective:
    description: The program to run, without C(_perf).
    type: str
    default: all_reduce
    choices: [all_reduce, all_gather, scatter, gather, reduce, reduce_scatter, sendrecv, alltoall, alltoallv, broadcast]
  min_bytes:
    description: The first message size (C(-b)). K, M and G are powers of 1024.
    type: str
    default: "8"
  max_bytes:
    description: The last message size (C(-e)).
    type: str
    default: 8G
  step_factor:
    description: Each size is this many times the one before (C(-f)).
    type: int
    default: 2
  gpus:
    description: GPUs on each node.
    type: int
    default: 8
  warmup_iterations:
    description: Untimed iterations (C(-w)).
    type: int
  iterations:
    description: Timed iterations of each size (C(-n)).
    type: int
  check_iterations:
    description: Iterations whose values are checked (C(-c)). With V(0), RV(wrong_values) is null.
    type: int
  cycles:
    description: Repeats of the whole range of sizes (C(-N)).
    type: int
  data_type:
    description: The data type (C(-d)), such as V(bfloat16), or V(all).
    type: str
  operation:
    description: The reduction (C(-o)), such as V(max), or V(all).
    type: str
  collective_timeout_s:
    description: The program's own limit on the wait for one collective (C(-T)). It does not cover start-up.
    type: int
  algorithm_columns:
    description: Have each row say which algorithm, protocol and channels RCCL chose. Needs a build from late 2025 on.
    type: bool
    default: false
  extra_args:
    description: More arguments for the program.
    type: list
    elements: str
    default: []
  duration_s:
    description:
      - Soak. Runs are repeated until their timed iterations add up to this, or one is not whole.
      - RV(rows) then holds the slowest reading of each size.
    type: float
    default: 0
  tests_folder:
    description: The folder of the programs, if it is not one of the usual ones. It must be the same on every node.
    type: str
  result_file:
    description:
      - Also write the rows of a whole run here, as rccl-tests' JSON records.
      - A file that is there already is renamed to end in C(.previous), and never read.
    type: str
  env_script:
    description: A shell script that each rank sources on its own node. O(env) wins over what it sets.
    type: str
  path:
    description: Folders to put first in each rank's C(PATH).
    type: list
    elements: str
    default: []
  library_path:
    description: Folders to put first in each rank's C(LD_LIBRARY_PATH).
    type: list
    elements: str
    default: []
  hosts:
    description: The nodes to run on, by the names that the launcher knows. This node need not be one of them.
    type: list
    elements: str
    default: []
  launcher:
    description: Open MPI's mpirun, Slurm's srun, or none. The default is V(mpirun) with O(hosts), and V(none) without.
    type: str
    choices: [none, mpirun, srun]
  launcher_args:
    description: More arguments for the launcher, such as a Slurm partition or reservation.
    type: list
    elements: str
    default: []
  gpus_per_process:
    description: GPUs for each launched process (C(-g)).
    type: int
    default: 1
  user:
    description: Run the launcher as this user, whose ssh keys then reach the other nodes. Needs root.
    type: str
  mpi_folder:
    description: The folder that holds mpirun, or Open MPI's prefix. By default that of the program's own library.
    type: str
  mpi_interface:
    description: The interface or subnet for the TCP traffic of MPI and RCCL. By default the one toward this node.
    type: str
  mpi_pml:
    description: Open MPI's point-to-point layer. By default V(ob1), unless the ranks' environment names one.
    type: str
    choices: [ucx, ob1]
  timeout_s:
    description: The run is ended on every node after this time, and its outcome is V(unknown). A soak's time is added.
    type: float
    default: 1800
extends_documentation_fragment:
  - instinct.acceptance.sysroot
  - instinct.acceptance.job
"""

EXAMPLES = r"""
- name: The all-reduce of AMD's acceptance guide
  instinct.acceptance.rccl_perf:
  become: true
  register: all_reduce

- name: Show the in-place bus bandwidth at 8 GiB
  ansible.builtin.debug:
    msg: "{{ all_reduce.busbw_gbps }} GB/s"

- name: All-to-all across a rack, with each protocol
  instinct.acceptance.rccl_perf:
    collective: alltoall
    hosts: "{{ groups['rack01'] }}"
    env_script: /etc/rccl/site.sh
    env:
      NCCL_PROTO: "{{ item }}"
  loop: [Simple, LL]
  run_once: true
  become: true
"""

RETURN = r"""
outcome:
  description: V(passed), V(failed) after wrong values or an error of the program's, or V(unknown).
  returned: when finished
  type: str
whole:
  description: Whether the run did all that was asked of it, with no wrong values.
  returned: when the program ran
  type: bool
problems:
  description: Each reason why the run is not whole.
  returned: when finished
  type: list
  elements: str
busbw_gbps:
  description:
    - The bus bandwidth at the largest size, in GB/s. Null unless the outcome is V(passed).
    - It is the in-place figure, but the out-of-place one for an all-to-all. Of several readings, it is the lowest.
  returned: when finished
  type: float
  version_added: "1.1.0"
busbw_size_bytes:
  description: The size that RV(busbw_gbps) was measured at, as the program printed it, or null.
  returned: when finished
  type: int
  version_added: "1.1.0"
rows:
  description:
    - Each row's C(size_bytes) as printed, C(type), C(redop), C(cycle), C(out_of_place) and C(in_place).
    - A placement has C(time_us), C(algbw_gbps), C(busbw_gbps) and C(wrong), which is null where nothing was checked.
  returned: when the program ran
  type: list
  elements: dict
ranks:
  description: The C(rank), C(host), C(device), C(bus_id) and C(name) of each GPU.
  returned: when the program ran
  type: list
  elements: dict
wrong_values:
  description: The sum over all rows, or null if nothing was checked.
  returned: when the program ran
  type: int
average_busbw_gbps:
  description: The program's average over all sizes and both placements, in GB/s.
  returned: when the program ran
  type: float
diagnosis:
  description: For a run that is not whole, the deciding C(error), its C(host), the likely C(cause), the C(remedy),
    and C(also) a second line where one helps.
  returned: when the program ran
  type: dict
command:
  description: The command as run.
  returned: when the program ran
  type: str
environment:
  description: The variables that were set for the ranks.
  returned: when the program ran
  type: dict
host_environments:
  description: With a launcher or a script, the RCCL, UCX and ROCm variables that a rank on each host really had.
  returned: when the program ran
  type: dict
versions:
  description: The versions that the program printed.
  returned: when the program ran
  type: dict
exit_code:
  description: The exit status of the program or its launcher.
  returned: when the program ran
  type: int
watch:
  description: This node's counters and links C(before) and C(after) the run, its C(fallen_links) and C(kernel_log).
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
  description: The C(source) and C(text) of the output and the kernel log.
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
from ..module_utils.tools.rccl.tool import RCCL


def main() -> None:
    run_as_job(AnsibleModule(**module_arguments(RCCL)), RCCL)


if __name__ == "__main__":
    main()
