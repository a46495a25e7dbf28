"""The programs that a node's required and selected stages will start, and where each may be."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from ...module_utils.base.machine import Facts
from ...module_utils.tools.fabric.perftest import BUILDS
from ...module_utils.tools.finance.build import COMPILERS
from ...module_utils.tools.rccl.open_mpi import PREFIXES, home_of
from ...module_utils.tools.rccl.request import Launch
from ..checks.catalog import check_for
from ..checks.fabric.check import TESTS
from ..model.checks import Rule
from .settings import NodeSettings

PROGRAM_OF_KIND = {
    "agfhc": "agfhc",
    "babelstream": "hip-stream",
    "rocblas_bench": "rocblas-bench",
    "rvs": "rvs",
    "transferbench": "TransferBench",
}


def _of_step(kind: str, params: Facts) -> str:
    if kind == "rccl":
        return posixpath.join(params.get("tests_folder") or "", f"{params['collective']}_perf")
    return COMPILERS[params["backend"]] if kind == "finance" else params.get("path") or PROGRAM_OF_KIND[kind]


def _of_fabric_test(rule: Rule, settings: NodeSettings) -> Iterator[list[str]]:
    request, launcher, given = TESTS[rule.id].request(rule), settings["fabric_launcher"], settings["fabric_mpi_folder"]
    home, on_path = home_of(Launch(user=settings["fabric_user"])), [*(settings["fabric_path"] or []), ""]
    usual = [*(f"{prefix}/bin" for prefix in PREFIXES), *on_path]
    for name, folders in [
        (launcher, [given, f"{given}/bin"] if given and launcher == "mpirun" else usual),
        *((name, [*BUILDS, *on_path]) for name in request.get("programs", [])),
    ]:
        yield [posixpath.join(folder.replace("{home}", home), name) for folder in folders]
    yield from ([_of_step("rccl", run)] for run in request.get("runs", []))


def needed_programs(settings: NodeSettings) -> dict[str, list[str]]:
    """By name, or by path where the site gave one."""
    stages, needed = (*settings.profile.stages, *settings["stages"]), list[list[str]]()
    for rule in (rule for rule in settings.profile.rules.values() if rule.enabled and rule.stage in stages):
        if steps := check_for(rule.id).steps:
            needed += [[_of_step(step.kind, step.params)] for step in steps(rule)]
        elif rule.id in TESTS:
            needed += _of_fabric_test(rule, settings)
    return {places[-1]: places for places in needed}
