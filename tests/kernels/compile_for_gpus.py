#!/usr/bin/env python3
"""Compiles the finance kernels for AMD GPUs, prints their registers and scratch memory, and fails on any spill."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

MAIN = Path(__file__).resolve().parents[2] / "plugins/plugin_utils/checks/finance/src/main.cpp"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLCHAIN = Path(os.environ.get("HIP_TOOLCHAIN") or CACHE / "instinct-acceptance/hip-toolchain")
KERNELS = ("Path", "Chunk", "Total", "Barrier", "Binomial", "BlackScholes", "TestVector")
# The LMM path kernel keeps its 80 final rates in scratch memory by design.
ALLOWED_SCRATCH_BYTES = {"Path": 700}
COLUMNS = {
    "VGPRs": ".vgpr_count",
    "SGPRs": ".sgpr_count",
    "VGPR spills": ".vgpr_spill_count",
    "SGPR spills": ".sgpr_spill_count",
    "scratch B": ".private_segment_fixed_size",
    "LDS B": ".group_segment_fixed_size",
}


def compile_hip(target, *options):
    command = ["clang++-22", "-O2", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-x", "hip", "--hip-version=7.1.0"]
    command += [f"--rocm-path={TOOLCHAIN}", f"--rocm-device-lib-path={TOOLCHAIN}/bitcode", f"--offload-arch={target}"]
    return subprocess.run([*command, *options, MAIN], check=True, stdout=subprocess.PIPE, text=True).stdout


def report(target):
    """Prints the table for one target and returns what is wrong with it."""
    assembly = compile_hip(target, "--cuda-device-only", "-S", "-o", "-", "-Wno-unused-command-line-argument")
    metadata = yaml.safe_load(re.search(r"\.amdgpu_metadata\n(.*?)\s*\.end_amdgpu_metadata", assembly, re.DOTALL)[1])
    print(f"{target:<14}" + "".join(f"{title:>13}" for title in COLUMNS))
    problems = []
    for name in KERNELS:
        (kernel,) = [entry for entry in metadata["amdhsa.kernels"] if f"{name}Kernel" in entry[".name"]]
        print(f"{name:<14}" + "".join(f"{kernel[key]:>13}" for key in COLUMNS.values()))
        spills = kernel[".vgpr_spill_count"] + kernel[".sgpr_spill_count"]
        if spills or kernel[".private_segment_fixed_size"] > ALLOWED_SCRATCH_BYTES.get(name, 0):
            problems.append(f"{name}Kernel spills on {target}")
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["gfx950", "gfx942"])
    parser.add_argument("--cuda", metavar="ARCH", help="also compile and link with nvcc, such as for sm_90")
    arguments = parser.parse_args()
    if not (TOOLCHAIN / "include").is_dir():
        sys.exit(f"no HIP toolchain in {TOOLCHAIN}: run .ci/install-hip-toolchain.sh")
    compile_hip(arguments.targets[0], "--cuda-host-only", "-fsyntax-only")
    problems = [problem for target in arguments.targets for problem in report(target)]
    if arguments.cuda:
        with tempfile.TemporaryDirectory() as folder:
            command = ["nvcc", "-O2", "-std=c++17", "-x", "cu", f"-arch={arguments.cuda}", "--resource-usage"]
            subprocess.run([*command, MAIN, "-o", f"{folder}/finance_bench", "-ldl"], check=True)
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
