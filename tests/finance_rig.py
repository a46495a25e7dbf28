"""Builds the finance benchmark for this machine's CPU, once for all tests, and runs its step on simulated nodes."""

import atexit
import functools
import itertools
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.build import compiler_flags, digest_of
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.request import DEFAULTS, make_params
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.finance.step import run_finance
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.finance.sources import (
    SOURCE_FOLDER,
    read_sources,
)

from extensions.simulator.subjects.pci import GPUS

KERNEL_TESTS = Path(__file__).parent / "kernels"
QUICK = {"min_calls": 2, "min_seconds": 0, "max_calls": 4}
_steps = itertools.count()


@functools.cache
def _compiled(*command):
    folder = tempfile.mkdtemp(prefix="finance-test-")
    atexit.register(shutil.rmtree, folder)
    subprocess.run([*command, "-o", f"{folder}/built"], check=True)
    return f"{folder}/built"


def cpu_program(source=SOURCE_FOLDER / "main.cpp"):
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-psabi"]
    return _compiled("g++", *compiler_flags("cpu", "native"), *warnings, f"-I{SOURCE_FOLDER}", source, "-ldl")


def emulated_hip_program():
    return _compiled("g++", "-O1", "-std=c++17", "-D__HIP__", f"-I{KERNEL_TESTS}", SOURCE_FOLDER / "main.cpp", "-ldl")


def library(name):
    return _compiled("gcc", "-O1", "-fno-builtin", "-shared", "-fPIC", KERNEL_TESTS / f"{name}.c")


def faulty_hardware(**variables):
    """The environment that tests/kernels/faults.c describes."""
    return {"LD_PRELOAD": library("faults"), "OMP_NUM_THREADS": "1", **variables}


def install_compiler(node, prebuilt=True):
    """Gives a simulated node this machine's g++, or one that hands over the program already built with it."""
    real = f'PATH={shlex.quote(os.environ["PATH"])} exec g++ "$@"'
    script = f'[ "$1" = --version ] && {real}\ncp {cpu_program()} finance_bench' if prebuilt else real
    node.write("usr/bin/g++", f"#!/bin/sh\n{script}", 0o755)


def run_step(node, workload="lmm", env=None, gpu_count=4, tick=str, **options):
    """The step's result, with the parameters and raw output that the core adds."""
    sources, folder = read_sources(), f"/steps/{next(_steps)}"
    params = make_params(workload, {**DEFAULTS, "gpus": GPUS[:gpu_count], **options}, digest_of(sources))
    machine = Machine(node.root)
    machine.make_folder(folder)
    context = StepContext(machine, folder, 3600, env or {}, tick, files=sources)
    return {**run_finance(context, params), "params": params, "raw": context.raw}
