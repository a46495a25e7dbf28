"""AGFHC. It prints the times of a real run while taking only as long as script_load says.

Outcomes for script_load: fail, skipped, nothing_executed, no_results, stale_results, too_fast, plain_rows.
"""

from __future__ import annotations

import json
import os
import time
from typing import Any, NamedTuple

from ..catalogue import fault
from ..node import Node
from ..standin import complain, load_script, option, run_load, script_load
from .gpu import bound_gpus
from .kernel_log import gpu_reset_lines
from .pci import DEVICES, GPUS

# Each test with its listed seconds. Only the totals of the other recipes are public; their contents are made up.
RECIPES = {
    "all_lvl1": "gfx_bf16ri:80 gfx_fp16ri:80 gfx_fp8ri:80 hbm_bw:65 xgmi_a2a:13",
    "all_lvl5": "pcie_link_status:8 pcie_d2h_peak:14 pcie_h2d_peak:23 dma_h2d_peak:23 dma_d2h_peak:23 "
    "dma_bidi_peak:23 xgmi_a2a:609 hbm_s16:615 gfx_maxpower:605 hbm_ds:310 hbm_remix2:320 hbm_s16_ds:315 hbm_s16:315 "
    "mall:335 hbm_bw:65 gfx_bf16ri:80 gfx_bf16tf:80 gfx_fp16ri:80 gfx_fp16tf:80 gfx_fp8ri:80 gfx_fp8tf:80 "
    "gfx_fp8ri_e4m3:75 gfx_fp8ri_e5m2:75 gfx_fp8tf_e4m3:75 gfx_fp8tf_e5m2:75 athub:305 hbm_ds_ntd:1510 sprites:1529",
    "hbm_lvl5": "hbm_bw:65 hbm_ds:1810 hbm_remix2:1820 hbm_s16:1815 hbm_s16_ds:1680",
    "gfx_lvl4": "gfx_dgemm:889 gfx_bf16tf:900 gfx_fp16tf:900 gfx_maxpower:800",
    "pcie_lvl2": "pcie_link_status:8 pcie_d2h_peak:214 pcie_h2d_peak:214 pcie_bidi_peak:214",
    "pcie_lvl3": "pcie_link_status:8 pcie_d2h_peak:555 pcie_h2d_peak:555 pcie_bidi_peak:556",
    "xgmi_lvl1": "xgmi_a2a:309",
}
TESTS = {
    "minihpl": 600,
    "hbm": 300,
    **{entry.split(":")[0]: 60 for recipe in RECIPES.values() for entry in recipe.split()},
}
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600}
SUCCESS, TEST_FAILED = ("AGFHC_SUCCESS", 0), ("PROG_FAIL_IN_TEST_EXECUTION", 13)


class Instance(NamedTuple):
    test: str
    run: int
    iteration: int
    listed_s: int
    timed: bool

    @property
    def label(self) -> str:
        return f"{self.test}-{self.run}-{self.iteration}"


def clock(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}"


def title(test: str) -> str:
    return test.replace("_", " ").upper()


def select(selection: str, is_recipe: bool) -> list[Instance]:
    """Raises KeyError or ValueError for a name or setting that AGFHC does not have."""
    name, *words = selection.split(":")
    settings = dict(word.partition("=")[::2] for word in words)
    if is_recipe:
        tests = [(entry.split(":")[0], int(entry.split(":")[1])) for entry in RECIPES[name].split()]
    else:
        tests = [(name, TESTS[name])]
        if duration := settings.get("d"):
            tests = [(name, int(float(duration[:-1]) * UNIT_SECONDS[duration[-1]]))]
    return [
        Instance(test, [name for name, _ in tests[: place + 1]].count(test), iteration, seconds, "d" in settings)
        for iteration in range(1, int(settings.get("i", 1)) + 1)
        for place, (test, seconds) in enumerate(tests)
    ]


def print_table(instances: list[Instance]) -> None:
    print(f"  {'Test':<19}{'Title':<26}{'Mode':<21}Approximate Time")
    for each in instances:
        print(f"  {each.test:<19}{title(each.test):<26}{'1 iteration':<21}{clock(each.listed_s).removeprefix('0'):>16}")
    print(f"{'---------':>84}\n{'Total:':>73}{clock(sum(each.listed_s for each in instances)):>11}")


def execute(node: Node, name: str, instances: list[Instance], outcome: str) -> tuple[list[dict[str, Any]], int]:
    """Print a row for each test. Returns their records and the simulated seconds."""
    records, total_s = [], 0
    for each in instances:
        last = each is instances[-1]
        print(f"  {title(each.test)}")
        if last:
            run_load(node, name)
        took_s = 1 if outcome == "too_fast" else each.listed_s + 4 if each.timed else each.listed_s * 96 // 100
        record = {"test": each.test, "run": each.run, "iteration": each.iteration, "time_total": clock(took_s)}
        row = f"{each.label:<32}[{clock(took_s)}/{clock(each.listed_s)}]"
        if outcome == "plain_rows":
            row = f"{each.test}-1-1"
        if last and outcome == "fail":
            status = f"TEST_{each.test.split('_')[0].upper()}_STRESS_FAIL"
            record.update(state="failed", primary_status_name=status, primary_action_subject="GPU-05")
            record.update(primary_suggested_action="Replace the GPU if the failure repeats")
            print(f"    \033[91mFAIL\033[0m: {row} {status}")
        elif last and outcome == "skipped":
            record.update(state="skipped", time_total=clock(0))
        else:
            record.update(state="passed", primary_status_name="TEST_PASS")
            print(f"    PASS: {row}")
        records.append(record)
        total_s += took_s
    return records, total_s


def results(records: list[dict[str, Any]], gpu_count: int) -> dict[str, Any]:
    def count(state: str, test: str = "") -> int:
        return sum(record["state"] == state and test in ("", record["test"]) for record in records)

    by_test = {
        test: {state: count(state, test) for state in ("passed", "failed", "skipped", "queued")}
        for test in dict.fromkeys(record["test"] for record in records)
    }
    status = TEST_FAILED if count("failed") else SUCCESS
    return {
        "program_args": {"device_ids": [f"GPU-{index:02d}" for index in range(gpu_count)]},
        "summary": {
            "total_selected_tests": len(records),
            "total_executed_tests": count("passed") + count("failed"),
            "total_passed": count("passed"),
            "total_failed": count("failed"),
            "total_skipped": count("skipped"),
            "status_code_text": status[0],
            "status_code_numeric": status[1],
        },
        "test_summary": {
            test: {"total_iterations": sum(counts.values()), **counts} for test, counts in by_test.items()
        },
        "test_results": {"{test}-{run}-{iteration}".format(**record): record for record in records},
    }


def finish_run(document: dict[str, Any], total_s: int, folder: str) -> int:
    totals = document["summary"]
    line = "{total_selected_tests} Total, {total_executed_tests} Executed, {total_skipped} Skipped".format(**totals)
    if totals["total_failed"]:
        line += " | {total_passed} Passed, {total_failed} Failed".format(**totals)
    elif totals["total_passed"]:
        line += " | All Tests Passed"
    print(f"\nSummary:\n  Tests: {line}\n  Total Time: {clock(total_s + 3)}\n  Log directory: {folder}")
    print("Program exiting with return code {status_code_text} [{status_code_numeric}]".format(**totals))
    return int(totals["status_code_numeric"])


def run(node: Node, name: str, instances: list[Instance], parent: str) -> int:
    gpus = bound_gpus(node)
    if not gpus:
        return complain("No supported GPUs were found")
    outcome = load_script(node, name).get("outcome", "")
    folder = os.path.join(parent, time.strftime("agfhc_%Y%m%d-%H%M%S"))
    os.makedirs(folder, exist_ok=True)
    mode = " ".join(node.read(f"{DEVICES}/{gpus[0]}/current_{kind}_partition", "") for kind in ("compute", "memory"))
    print(f"Log Directory: {folder}")
    print(f"Product: {node.model['name']} | GPUs: {len(gpus)} | Mode: BM {mode} | Checks: dmesg+ ras+ perf+\n")
    print("The following tests will be run:")
    print_table(instances)
    print("\nExecuting tests:")
    records, total_s = execute(node, name, [] if outcome == "nothing_executed" else instances, outcome)
    document = results(records, len(gpus))
    if outcome == "summary_fails":
        next(iter(document["test_summary"].values()))["failed"] = 1
    if outcome != "no_results":
        written_to = os.path.join(parent, "agfhc_20250101-000000") if outcome == "stale_results" else folder
        os.makedirs(written_to, exist_ok=True)
        with open(os.path.join(written_to, "results.json"), "w") as file:
            json.dump(document, file, indent=4)
        if outcome == "stale_results":
            os.utime(file.name, (1735689600, 1735689600))
    return finish_run(document, total_s, folder)


def agfhc(node: Node, argv: list[str]) -> int:
    if {"-v", "--version"} & set(argv):
        print(f"agfhc version:\n1.24.1\npackage: {node.model['name'].lower()}\ngit version: 0000000")
        return 0
    if {"-l", "--list"} & set(argv):
        print("\n  ".join(["Recipes:", *RECIPES]), "\n  ".join(["Tests:", *sorted(TESTS)]), sep="\n")
        return 0
    described = option(argv, "--recipe-info")
    recipe = described or option(argv, "-r", "--recipe")
    selection = recipe or option(argv, "-t", "--test")
    try:
        instances = select(selection, bool(recipe))
    except (KeyError, ValueError):
        return complain(f"agfhc: error: no such recipe or test: {selection!r}", 2)
    parent = option(argv, "-o", "--output-dir", default=node.path("root/agfhc/logs"))
    if described:
        print(f"Log Directory: {parent}\nName: {described}\nContents:")
        print_table(instances)
        return finish_run(results([], 0), 0, parent)
    try:
        return run(node, selection.partition(":")[0], instances, parent)
    except OSError as error:
        return complain(f"OSError: {error}")


PROGRAMS = {"opt/amd/agfhc/agfhc": agfhc}


@fault("tools.installed")
def agfhc_missing(node: Node) -> None:
    """AGFHC is not installed."""
    node.remove("opt/amd/agfhc")


@fault("agfhc.hbm_lvl5")
def agfhc_hbm_failure(node: Node) -> None:
    """A memory test of hbm_lvl5 fails on one GPU."""
    script_load(node, "hbm_lvl5", outcome="fail")


@fault("agfhc.pcie_lvl3")
def agfhc_pcie_failure(node: Node) -> None:
    """A bandwidth test of pcie_lvl3 fails."""
    script_load(node, "pcie_lvl3", outcome="fail")


@fault("agfhc.minihpl", variables={"acceptance_overrides": {"agfhc.minihpl": {"enabled": True}}})
def agfhc_minihpl_failure(node: Node) -> None:
    """The optional miniHPL test fails."""
    script_load(node, "minihpl", outcome="fail")


@fault("agfhc.all_lvl5", "unknown")
def agfhc_nothing_executed(node: Node) -> None:
    """all_lvl5 exits 0 without running a test."""
    script_load(node, "all_lvl5", outcome="nothing_executed")


@fault("agfhc.all_lvl5", "unknown")
def agfhc_stale_results(node: Node) -> None:
    """The only results.json of all_lvl5 is a passing one from an earlier run."""
    script_load(node, "all_lvl5", outcome="stale_results")


@fault("agfhc.pcie_lvl3", "unknown")
def agfhc_no_results(node: Node) -> None:
    """pcie_lvl3 prints a pass but writes no results.json."""
    script_load(node, "pcie_lvl3", outcome="no_results")


@fault("agfhc.all_lvl5", "unknown")
def agfhc_test_skipped(node: Node) -> None:
    """all_lvl5 skips a test and exits 0."""
    script_load(node, "all_lvl5", outcome="skipped")


@fault("agfhc.hbm_lvl5", "pass")
def agfhc_plain_rows(node: Node) -> None:
    """The rows of hbm_lvl5 have no clocks, and its second pass repeats the first one's names."""
    script_load(node, "hbm_lvl5", outcome="plain_rows")


@fault("agfhc.hbm_lvl5", "unknown")
def agfhc_too_fast(node: Node) -> None:
    """hbm_lvl5 passes in seconds instead of hours."""
    script_load(node, "hbm_lvl5", outcome="too_fast")


@fault("agfhc.all_lvl5", "unknown")
def agfhc_crashes(node: Node) -> None:
    """AGFHC dies of a segmentation fault during all_lvl5."""
    script_load(node, "all_lvl5", crash=True)


@fault("agfhc.pcie_lvl3", "unknown", variables={"acceptance_overrides": {"agfhc.pcie_lvl3": {"timeout_s": 5}}})
def agfhc_hangs(node: Node) -> None:
    """pcie_lvl3 never ends."""
    script_load(node, "pcie_lvl3", hang=True)


@fault("agfhc.hbm_lvl5")
def ecc_during_burn_in(node: Node) -> None:
    """Uncorrectable memory errors appear during hbm_lvl5, which itself reports a pass."""
    script_load(node, "hbm_lvl5", plant=["ecc_uncorrectable"])


@fault("agfhc.all_lvl5")
def gpu_reset_during_burn_in(node: Node) -> None:
    """The driver resets a GPU during all_lvl5, which itself reports a pass."""
    script_load(node, "all_lvl5", log=gpu_reset_lines(GPUS[3]))
