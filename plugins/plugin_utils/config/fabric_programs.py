"""The programs that a fabric test will start, and where each may be."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from ...module_utils.tools.fabric.perftest import BUILDS
from ...module_utils.tools.rccl.open_mpi import PREFIXES, home_of
from ...module_utils.tools.rccl.request import Launch
from ...module_utils.tools.rccl.tool import program_of
from ..checks.fabric.check import TESTS
from ..checks.fabric.mesh import MESH
from ..checks.training.recipe import MULTI_NODE
from ..model.checks import Rule
from .settings import NodeSettings


def fabric_programs(rule: Rule, settings: NodeSettings) -> Iterator[list[str]]:
    if rule.id not in TESTS or rule.id in (MESH, MULTI_NODE):  # Those say for themselves what they lack.
        return
    request, launcher, given = TESTS[rule.id].request(rule), settings["fabric_launcher"], settings["fabric_mpi_folder"]
    home, on_path = home_of(Launch(user=settings["fabric_user"])), [*(settings["fabric_path"] or []), ""]
    usual = [*(f"{prefix}/bin" for prefix in PREFIXES), *on_path]
    for name, folders in [
        (launcher, [given, f"{given}/bin"] if given and launcher == "mpirun" else usual),
        *((name, [*BUILDS, *on_path]) for name in request.get("programs", [])),
    ]:
        yield [posixpath.join(folder.replace("{home}", home), name) for folder in folders]
    yield from ([program_of(run)] for run in request.get("runs", []))
