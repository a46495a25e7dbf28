"""The table of `acceptance_*` variables. `make docs` writes docs/variables.md and the roles' argument specs from it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils.tools.training.container import ENGINES
from ..checks.rccl import runs
from ..checks.training import recipe
from ..model import values
from ..model.values import BadInput, Converter, flag, list_of, mapping, optional, positive, text, within
from .bmc import site_attributes
from .cvs.cluster import address
from .cvs.rccl_config import absolute_path
from .profile import STAGE
from .waivers_and_repairs import REPAIRS, WAIVERS

PREFIX = "acceptance_"
MERGING = ("overrides", "site_checks", "site_tests", "waivers", "repairs")
REMEDIES = ("kernel", "os", "bios")


@dataclass(frozen=True)
class Variable:
    convert: Converter | None
    """None for one that is read where it is used, and is not stored with a run. A secret must be of this kind."""
    ansible_type: str
    meaning: str
    default: object = None
    fleet_wide: bool = False
    """All hosts of a run must agree on it."""


def local_path(value: object) -> str:
    return str(Path(text(value)).expanduser().absolute())


def _path_or_nothing(value: object) -> str:
    return "" if value == "" else local_path(value)


def _batch(value: object) -> str:
    # To Ansible, a batch of 0 means every node at once.
    if not re.fullmatch(r"[1-9][0-9]{0,4}|([1-9][0-9]?|100)%", text(value)):
        raise BadInput(f"expected a number of nodes or a share, such as 8 or 25%, got {text(value)[:80]!r}")
    return text(value)


def _traffic_class(value: object) -> int:
    if (number := runs.whole(value)) > 255:
        raise BadInput(f"expected a traffic class from 0 to 255 (four times the DSCP), got {number}")
    return number


_NAMES = list_of(text, commas=True)
_ATTESTATION_KEYS = ("check", "file", "owner", "statement")
_ATTESTATION = values.fields(dict.fromkeys(_ATTESTATION_KEYS, text), required=_ATTESTATION_KEYS)

# fmt: off
RUN = {
    "hosts": Variable(None, "raw", "The playbooks' host pattern, with -e or as one value in the inventory. Matching no "
                      "host is an error", "all"),
    "exclude": Variable(flag, "bool", "Leave this host out of every playbook and of the fleet, as for a login or "
                        "storage host", False),
    "profile": Variable(text, "str", "A shipped profile, or a YAML file that extends one. It is never guessed, because "
                        "a delivery of the wrong model must fail", "mi355x"),
    "overrides": Variable(mapping, "dict", "Changes to limits, by check id. Each appears in the report", {}),
    "stages": Variable(list_of(STAGE, commas=True), "raw", "The stages to run, as a list or comma-separated. By "
                       "default those that the profile requires. --tags and --skip-tags take the same names"),
    "in_service": Variable(flag, "bool", "The node may be busy, and no load starts, whatever the stages. The run fails "
                           "only for what has newly gone wrong", False),
    "dir": Variable(local_path, "path", "Where records and reports are kept on the controller, relative to the working "
                    "directory", "acceptance-results", fleet_wide=True),
    "metrics_file": Variable(optional(local_path), "path", "Where the Prometheus text is written on the controller. By "
                             "default metrics.prom in acceptance_dir", fleet_wide=True),
    "gate": Variable(flag, "bool", "Whether a node that did not pass fails the play", True),
    "group": Variable(optional(text), "str", "The peers that a node is compared and listed with. By default its "
                      "innermost inventory group, and of two equally deep ones the larger"),
    "tool_folders": Variable(_NAMES, "raw", "Folders to search for AMD's tools before the usual ones", []),
    "tool_timeout_seconds": Variable(positive, "float", "How long one call of amd-smi or lspci may take", 60),
    "pipelining": Variable(None, "raw", "Whether the playbooks use pipelining. Turn it off where sudo demands a "
                           "terminal", True),
    "sysroot": Variable(optional(text), "str", "Take the node's files and programs from this folder alone. Results are "
                        "then labelled simulated"),
    "site_checks": Variable(mapping, "dict", "The site's own checks by name, each with a JMESPath query over the "
                            "facts, a comparison and a remedy"),
    "order": Variable(_path_or_nothing, "str", "The packing list, a CSV file. It stays in force in later runs, until "
                      "another is given or this is set empty", fleet_wide=True),
    "bmc": Variable(None, "raw", "The node's BMC, as address, username and password. Without it the BIOS is neither "
                    "read nor changed"),
    "bios_attributes": Variable(site_attributes, "dict", "The site's own names of BIOS attributes, by vendor and "
                                "setting", {}),
}
LOAD_TESTS = {
    "wait": Variable(flag, "bool", "Wait for the load tests. Otherwise they are started, the exit status is 0 if "
                     "nothing has failed so far, and a later run collects them", True, fleet_wide=True),
    "poll_seconds": Variable(positive, "float", "The longest pause between two polls of a node that is being followed. "
                             "The first polls come sooner", 300, fleet_wide=True),
    "grace_seconds": Variable(values.number, "float", "How long a node under test may stay silent. After that it is "
                              "incomplete, and its tests go on", 1800),
    "trial": Variable(flag, "bool", "Begin each plan by running every tool briefly, so that output which is not "
                      "understood shows in minutes", True),
    "force": Variable(flag, "bool", "Run every selected load test again, also those that have a valid result", False),
    "rccl_config": Variable(optional(local_path), "path", "An RCCL configuration file of AMD's Cluster Validation "
                            "Suite, whose runs are added to the profile's"),
    "site_tests": Variable(mapping, "dict", "The site's own load by name, each with a command, a deadline, a pattern "
                           "that it must print, and optionally figures with limits"),
    "waivers": Variable(WAIVERS, "raw", "Each with reason, owner, expires, and either finding or check. Optionally "
                        "subject and host", []),
    "repairs": Variable(REPAIRS, "raw", "Each with date, ticket, by, action, and either finding or check. Optionally "
                        "subject and host", []),
    "attestations": Variable(list_of(_ATTESTATION), "raw", "Each with check, file, owner and statement, for a "
                             "requirement that is not run here", []),
    "retired": Variable(_NAMES, "raw", "Hosts on record that no longer count, such as a returned server. The report "
                        "names them", [], fleet_wide=True),
}
FABRIC = {
    "fabric_head": Variable(optional(text), "str", "The host that launches the fabric tests, which must be in the run. "
                            "By default the first healthy one", fleet_wide=True),
    "fabric_address": Variable(optional(address), "str", "How other nodes reach this one; with Slurm, its node name. "
                               "By default its inventory name or, if the head node cannot resolve that, its address "
                               "on the default route"),
    "fabric_devices": Variable(optional(_NAMES), "raw", "The backend RDMA devices. By default the one beside each GPU"),
    "fabric_gid_index": Variable(optional(runs.whole), "int", "The GID index. By default each port's routable RoCE v2 "
                                 "entry, IPv4 first"),
    "fabric_traffic_class": Variable(optional(_traffic_class), "int", "Four times the DSCP, for perftest and RCCL. By "
                                     "default 104, or 96 on Pollara"),
    "fabric_job_key": Variable(flag, "bool", "Whether an ssh key may be made for the fabric job where the head node "
                               "cannot log in to another node", True),
    "fabric_launcher": Variable(values.one_of("mpirun", "srun", what="launcher"), "str", "mpirun or srun", "mpirun"),
    "fabric_launcher_args": Variable(optional(list_of(text)), "raw", "More arguments for the launcher, such as a Slurm "
                                     "partition or reservation"),
    "fabric_user": Variable(optional(address), "str", "Whose ssh login or Slurm account the launcher uses. It needs "
                            "the groups render and video. By default root"),
    "fabric_mpi_folder": Variable(optional(absolute_path), "str", "The folder that holds mpirun, or Open MPI's prefix. "
                                  "By default that of the library that rccl-tests loads"),
    "fabric_mpi_interface": Variable(optional(text), "str", "The interface or subnet for the TCP traffic of MPI and "
                                     "RCCL. By default the one that leads to the head node"),
    "fabric_mpi_pml": Variable(optional(values.one_of("ucx", "ob1")), "str", "ucx or ob1. By default ob1"),
    "fabric_env": Variable(optional(runs.environment), "dict", "Variables for every rank. They are recorded, so they "
                           "must hold no secret"),
    "fabric_env_script": Variable(optional(absolute_path), "str", "A script that every rank sources on its own node"),
    "fabric_path": Variable(optional(list_of(absolute_path)), "raw", "Folders to put first in each rank's PATH"),
    "fabric_library_path": Variable(optional(list_of(absolute_path)), "raw", "Folders to put first in each rank's "
                                    "LD_LIBRARY_PATH"),
}
TRAINING = {
    "training_image": Variable(optional(recipe.image), "str", "An image with MaxText that every node already has, such "
                               "as rocm/jax-training:maxtext-v26.4. Without this or the next, nothing trains"),
    "training_python": Variable(optional(absolute_path), "str", "In place of an image, the Python of an environment on "
                                "the node that has MaxText and JAX"),
    "training_runtime": Variable(optional(values.one_of(*ENGINES, what="container engine")), "str", "docker or podman. "
                                 "By default the first that has the image"),
    "training_duration": Variable(optional(recipe.duration), "raw", "How long each node trains alone, such as 2h or "
                                  "7200. By default the least that the profile takes"),
    "training_cluster": Variable(flag, "bool", "Whether the cluster trains too. If not, its run is left to an "
                                 "attestation", True),
    "training_cluster_duration": Variable(optional(recipe.duration), "raw", "How long the cluster trains. By default "
                                          "the least that the profile takes"),
    "training_env": Variable(recipe.environment, "dict", "Variables for MaxText, over AMD's. They are recorded, so "
                             "they must hold no secret", {}),
    "training_mounts": Variable(list_of(recipe.mount), "raw", "More of the node's files for the container to read, "
                                "each as PATH or PATH:PATH_INSIDE", []),
}
SLURM = {
    "slurm": Variable(flag, "bool", "Drain the node before any load, and return it to service once it is accepted. "
                      "Leave it off for nodes that Slurm does not manage", False),
    "slurm_host": Variable(None, "str", "Where scontrol runs, once for all nodes. If the inventory has this host, set "
                           "acceptance_exclude for it", "localhost"),
    "slurm_become": Variable(None, "bool", "Whether scontrol runs as root. If not, the login user must be a Slurm "
                             "administrator", True),
    "slurm_node": Variable(optional(text), "str", "The node's name in Slurm. By default its inventory name, or that "
                           "name up to the first dot"),
}
REMEDIATION = {
    "remedies": Variable(list_of(values.one_of(*REMEDIES, what="remedy"), commas=True), "raw", "Which remedies run. "
                         "The remedy kernel blacklists amdgpu, and the remedy os is what then loads it", [*REMEDIES]),
    "reboot": Variable(flag, "raw", "Consent to reboot", False),
    "reboot_batch": Variable(_batch, "raw", "How many nodes are rebooted together after the canary, as a number or a "
                             "share. The canary's value counts", "10%"),
    "reboot_timeout_seconds": Variable(positive, "raw", "How long a node may take to come back", 1800),
    "bios_tuning": Variable(flag, "raw", "Also stage AMD's BIOS advice", False),
    "rollback_force": Variable(flag, "raw", "Roll a file back although someone has edited it since", False),
}
PREPARATION = {
    "tool_sources": Variable(None, "dict", "Where a tool comes from in place of its pinned source, by its name: a file "
                             "on the controller, an address with its digest, or a commit. AGFHC always needs one"),
}
# fmt: on

ACCEPTANCE = {**RUN, **LOAD_TESTS, **FABRIC, **TRAINING, **SLURM}
VARIABLES = {**ACCEPTANCE, **PREPARATION, **REMEDIATION}


def merges_into(name: str) -> str | None:
    """The variable that `acceptance_waivers_rack1` and the like add to."""
    return next((PREFIX + plain for plain in MERGING if name.startswith(f"{PREFIX}{plain}_")), None)


def read_variables(table: Mapping[str, Variable], given: Mapping[str, object]) -> dict[str, Any]:
    """The clean value of each variable that has a converter, by its name without the prefix."""
    found = {}
    for name, variable in table.items():
        if variable.convert:
            value = variable.default if given.get(PREFIX + name) is None else given[PREFIX + name]
            found[name] = None if value is None else within(PREFIX + name, variable.convert, value)
    return found


def refuse_misspelt_names(names: Iterable[str]) -> None:
    """Only near misses, since a site may have `acceptance_*` variables of its own."""
    known = [*VARIABLES, "result"]
    for name in (name for name in names if not merges_into(name)):
        typed = name.removeprefix(PREFIX)
        if typed not in known and (nearest := difflib.get_close_matches(typed.lower(), known, n=1, cutoff=0.85)):
            raise BadInput(f"unknown variable '{name}'. Did you mean '{PREFIX}{nearest[0]}'?")
