"""Compiles the benchmark program with the node's own compiler, once for each source, compiler and set of flags."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping

from ...base.job_store import STATE_FOLDER
from ...base.machine import Machine, Unreadable
from ..context import StepContext
from ..outcome import ProblemCode, StepError
from .records import (
    Build,
    Recipe,
)
from .request import BUILD_TIMEOUT_S

CACHE_FOLDER = f"{STATE_FOLDER}/finance"
PROGRAM = "finance_bench"
COMPILERS = {"hip": "hipcc", "cuda": "nvcc", "cpu": "g++"}
# These let the lane loops be vectorised. None of them reorders arithmetic, as -ffast-math would.
CPU_FLAGS = ("-ftree-vectorize", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math")


def compiler_flags(backend: str, target: str) -> list[str]:
    specific = {
        "hip": [f"--offload-arch={target}", "-pthread"],
        "cuda": ["-x", "cu", f"-arch={target}"],
        "cpu": [f"-march={target}", "-fopenmp", *CPU_FLAGS],
    }
    return ["-O2", "-std=c++17", *specific[backend]]


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _cpu_model(machine: Machine) -> str | None:
    found = re.search(r"^model name\s*:\s*(.+)$", machine.read_value("/proc/cpuinfo") or "", re.MULTILINE)
    return found[1] if found else None


def _compiler_version(context: StepContext, compiler: str) -> str:
    try:
        version = context.machine.run([compiler, "--version"], env=context.env)
    except Unreadable as missing:
        raise StepError(ProblemCode.BUILD_FAILED, str(missing)) from missing
    if version.problem:
        raise StepError(ProblemCode.BUILD_FAILED, version.problem)
    return version.stdout.strip()[:1000]


def build_program(context: StepContext, sources: Mapping[str, str], backend: str, target: str) -> Build:
    """Describes the program, with its path under `program`. Raises Unreadable."""
    machine, compiler = context.machine, COMPILERS[backend]
    recipe: Recipe = {
        "compiler": compiler,
        "compiler_version": _compiler_version(context, compiler),
        "target": target,
        "flags": compiler_flags(backend, target),
        "source_digest": digest_of(sources),
    }
    key = digest_of([recipe, _cpu_model(machine) if backend == "cpu" else None])
    program = f"{CACHE_FOLDER}/{key[:16]}/{PROGRAM}"
    binary_digest = _intact_digest(machine, program)
    cached = binary_digest is not None
    if not cached:
        try:
            binary_digest = _compile(context, sources, [compiler, *recipe["flags"]], program)
        except OSError as error:
            raise Unreadable(f"{program} cannot be built: {error.strerror}") from error
    if not machine.which(program):
        raise Unreadable(f"{program} cannot be run: is its file system mounted noexec?")
    return {**recipe, "key": key, "program": program, "binary_digest": binary_digest, "cached": cached}


def _intact_digest(machine: Machine, program: str) -> str | None:
    with contextlib.suppress(Unreadable):
        digest = hashlib.sha256(machine.read_bytes(program)).hexdigest()
        if machine.read_value(f"{program}.sha256") == digest:
            return digest
    return None


def _compile(context: StepContext, sources: Mapping[str, str], command: list[str], program: str) -> str:
    machine = context.machine
    for name, text in sources.items():
        if not re.fullmatch(r"\w+\.(h|cpp)", name):
            raise Unreadable(f"'{name[:80]}' is not the name of a source file")
        machine.write_bytes(f"{context.folder}/{name}", text.encode())
    compiled = context.execute([*command, "main.cpp", "-o", PROGRAM, "-ldl"], timeout_s=BUILD_TIMEOUT_S)
    if compiled.problem:
        errors = [line.strip() for line in compiled.stdout.splitlines() if "error" in line.lower()]
        reason = f"{command[0]}: {errors[0][:300]}" if errors and not compiled.cut_short else compiled.problem
        raise StepError(ProblemCode.BUILD_FAILED, f"the benchmark did not compile: {reason}")
    binary = machine.read_bytes(f"{context.folder}/{PROGRAM}")
    digest = hashlib.sha256(binary).hexdigest()
    machine.make_folder(program.rpartition("/")[0])
    machine.write_bytes(program, binary, 0o755)
    machine.write_bytes(f"{program}.sha256", digest.encode())
    return digest
