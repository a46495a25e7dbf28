"""The finance role and the finance_bench module, compiling and computing for real on the CPU."""

import json

import pytest
import yaml

from extensions.simulator.fleet import write_fleet
from extensions.simulator.subjects.pci import GPUS
from tests.finance_rig import QUICK, faulty_hardware, install_compiler
from tests.support import run_playbook

SIZES = {"lmm": "2K", "barrier": 3, "binomial": 7, "black_scholes": 100}
FLIPPED, SLOW = GPUS[1], GPUS[3]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finance")
    install_compiler(write_fleet(folder, 1)["node01"], prebuilt=False)
    keep = {"content": "{{ alone | to_json }}", "dest": str(folder / "alone.json")}
    alone = {"workload": "binomial", "backend": "cpu", "sizes": [2], "cpu_width": 32, **QUICK}
    tasks = [
        {"ansible.builtin.include_role": {"name": "instinct.acceptance.finance"}},
        {"instinct.acceptance.finance_bench": {**alone, "sysroot": "{{ acceptance_sysroot }}"}, "register": "alone"},
        {"ansible.builtin.copy": keep},
    ]
    # The third transfer of this length is the output of a warm call of lmm.
    environment = faulty_hardware(FLIP=f"{FLIPPED} {3 * 82 * 8} 3 {100 * 64}", SLOW=f"{SLOW} 1.15")
    play = {"hosts": "all", "gather_facts": False, "environment": environment, "tasks": tasks}
    (folder / "play.yml").write_text(yaml.safe_dump([play]))
    overrides = {f"finance.{name}": {"sizes": size} for name, size in SIZES.items()}
    overrides["finance.*"] = {"backend": "cpu", "gpus": list(GPUS[:5]), **QUICK}
    variables = {"acceptance_overrides": overrides, "acceptance_gate": False}
    outcome = run_playbook(folder / "play.yml", folder / "inventory.yml", folder / "results", **variables)
    assert outcome.passed, outcome.output
    return outcome


def test_the_flipped_bit_and_the_slow_gpu_are_caught(outcome):
    def failed(name):
        entries = outcome.entries("node01", f"finance.{name}")
        return {entry["subject"]: entry["observed"] for entry in entries if entry["status"] == "fail"}

    assert [set(failed(name)) for name in SIZES] == [{FLIPPED, SLOW}, {SLOW}, {SLOW}, {SLOW}]
    assert not outcome.entries("node01", "rvs.gst")
    assert "unrepeatable answer" in failed("lmm")[FLIPPED]
    assert "1.150 x the median of its peers" in failed("lmm")[SLOW]


def test_a_sound_gpu_reproduces_the_known_answers_but_the_cpu_is_no_evidence(outcome):
    (path,) = outcome.folder.glob("runs/*/finance/node01/0000-05-00.0.json")
    workloads = json.loads(path.read_bytes())["workloads"]
    assert [(each["workload"], each["status"]) for each in workloads] == [(name, "unknown") for name in SIZES]
    known = {check["name"] for each in workloads for check in each["checks"] if check["passed"] and not check["size"]}
    assert known >= {"philox_vector", "fixed_shocks", "first_chunk", "quadrature", "lattice_table", "formula_table"}
    assert not any(each["faults"] or each["doubts"] for each in workloads)


def test_the_module_works_alone_and_finds_the_build_in_the_cache(outcome):
    alone = json.loads((outcome.folder.parent / "alone.json").read_bytes())
    assert (alone["outcome"], alone["build"]["cached"]) == ("passed", True)
    assert alone["gpus"]["cpu"]["device"]["width"] == 32
    assert alone["gpus"]["cpu"]["measurements"][0]["throughput_per_s"] == pytest.approx(2000)
