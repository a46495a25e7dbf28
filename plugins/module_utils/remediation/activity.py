"""Tells whether a node is at work, which rules out a reboot."""

from __future__ import annotations

import posixpath
import re
import time

from ..base.job_store import FABRIC_WATCHES, JobStore
from ..base.machine import Machine
from ..base.processes import JOB_MARK
from ..jobs.ssh_key import key_grant

_KFD_PROCESSES = "/sys/class/kfd/kfd/proc"
_SAMPLES, _SAMPLE_GAP_S = 3, 0.3


def _gpu_processes(machine: Machine) -> list[str]:
    """Monitoring agents open the driver too, but hold no queue and no memory."""

    def works(folder: str) -> bool:
        held = {machine.read_value(path) for path in machine.glob(f"{folder}/vram_*")}
        return held != {"0"} or bool(machine.glob(f"{folder}/queues/*"))

    return [posixpath.basename(folder) for folder in machine.glob(f"{_KFD_PROCESSES}/[0-9]*") if works(folder)]


def _busy_gpus(machine: Machine) -> list[str]:
    paths = machine.glob("/sys/bus/pci/devices/*/gpu_busy_percent")
    for sample in range(_SAMPLES):
        time.sleep(_SAMPLE_GAP_S if sample and paths else 0)
        paths = [path for path in paths if machine.read_value(path) not in ("0", None)]
    return [path.split("/")[-2] for path in paths]


def _slurm_jobs(machine: Machine) -> list[str]:
    # A job's step is titled "slurmstepd: [ID.STEP]". The permanent "slurmstepd infinity" is not a job.
    titles = (machine.read_value(path) or "" for path in machine.glob("/proc/[0-9]*/cmdline"))
    return sorted({found[1] for title in titles if (found := re.match(r"slurmstepd: \[([0-9]+)", title))})


def _acceptance_jobs(machine: Machine) -> list[str]:
    """The node's own, and the fabric's, which another node holds and which show here only as marked processes."""
    environments = (machine.read_value(path) or "" for path in machine.glob("/proc/[0-9]*/environ"))
    marked = {job for text in environments for job in re.findall(rf"(?:^|\0){JOB_MARK}=([^\0]+)", text)}
    return sorted(marked | {job["id"] for job in JobStore(machine).outstanding() if job["running"]})


def _signs_of_fabric_job(machine: Machine) -> list[str]:
    """Between its turns, a node does nothing for the job but watch itself and hold its key."""
    watches = JobStore(machine, FABRIC_WATCHES)
    heads = [watches.plan(job["id"])["context"]["head"] for job in watches.outstanding() if job["running"]]
    return [f"it is part of a fabric job on {head}, which accept.yml has yet to collect" for head in heads] or [
        f"it holds the ssh key of a fabric job (see {key_grant.GRANTS}/{key_id})"
        for key_id in key_grant.granted(machine)
        if key_grant.is_valid(machine, key_id)
    ]


def work_in_progress(machine: Machine) -> list[str]:
    """A sentence for each sign of work."""
    return [
        *_signs_of_fabric_job(machine),
        *(f"acceptance job {job} is running" for job in _acceptance_jobs(machine)),
        *(f"Slurm job {job} is running" for job in _slurm_jobs(machine)),
        *(f"process {pid} is using a GPU" for pid in _gpu_processes(machine)),
        *(f"GPU {address} is busy" for address in _busy_gpus(machine)),
    ]
