import json
import subprocess
import sys
import threading

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Completed, Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.gather import gather
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.host import (
    parse_assignments,
    parse_memory_kib,
    parse_rocm_version,
)
from ansible_collections.instinct.acceptance.plugins.modules import gpu_facts, gpu_inventory
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.catalogue import plant
from extensions.simulator.subjects.gpu import unload_driver
from tests.in_process import real_processes
from tests.support import ROOT, facts_of

GPU = "0000:05:00.0"


def test_a_healthy_node_is_read_whole(node):
    facts = facts_of(node)
    gpu = facts["gpus"][GPU]
    assert set(facts["unreadable"]) <= {"lspci"}
    assert (len(facts["gpus"]), len(gpu["hops"]), gpu["device_id"], gpu["power_cap_w"]) == (8, 6, "75a3", 1400)
    assert len({gpu["oam_id"] for gpu in facts["gpus"].values()}) == 8
    assert "amd-smi metric -e -k -P -m --json" in [entry["source"] for entry in facts["raw"]]
    assert len(node.calls("amd-smi")) == 8


def test_a_release_that_refuses_an_option_is_asked_without_any(node):
    node.write("opt/rocm/bin/simulated-smi", node.read("opt/rocm/bin/amd-smi"), 0o755)
    script = """#!/bin/sh
[ "$AMDSMI_DISABLE_CPU_INIT" = 1 ] || exit 3
case "$*" in *--vbios*|*-k*) echo '{"error": "Parameter is invalid", "code": -2}'; exit 2;; esac
exec "${0%/*}/simulated-smi" "$@"
"""
    expected = facts_of(node, ["static", "counters"])["gpus"]
    node.write("opt/rocm/bin/amd-smi", script, 0o755)
    facts = facts_of(node, ["static", "counters"])
    assert (facts["gpus"], facts["unreadable"]) == (expected, {})


def test_a_subset_runs_only_what_it_needs(node):
    facts = facts_of(node, ["pci"])
    assert ("host" in facts, node.calls("amd-smi")) == (False, [])


def test_without_the_driver_the_gpus_are_still_there(node):
    unload_driver(node)
    facts = gather(Machine(node.root))
    assert [gpu["driver"] for gpu in facts["gpus"].values()] == [None] * 8
    assert "exited 255" in facts["unreadable"]["amd-smi static"]


def test_a_hung_tool_is_waited_for_once(node):
    plant(node, "amd_smi_hangs")
    facts = gather(Machine(node.root), ["static", "counters"], timeout_s=1)
    assert "did not answer within 1 s" in facts["unreadable"]["amd-smi metric"]
    assert len(node.calls("amd-smi")) <= 1


def test_an_empty_machine_gives_reasons_and_no_empty_lists(tmp_path):
    facts = gather(Machine(str(tmp_path)))
    assert not {"gpus", "kernel_log"} & set(facts)
    assert {"gpus", "kernel_log", "host.os", "host.memory_kib"} <= set(facts["unreadable"])


def test_no_link_leads_out_of_the_sysroot(node):
    (node / "out").symlink_to("/etc/passwd")
    (node / "up").symlink_to("../" * 20 + "etc/os-release")
    assert not Machine(node.root).exists("/out")
    assert Machine(node.root).read_text("/up").strip() == node.read("etc/os-release")
    assert Machine(node.root).which("env") is None


def test_secrets_in_the_environment_are_not_read(node):
    node.append("etc/environment", "https_proxy=http://user:hunter2@proxy\nNCCL_API_TOKEN=hunter2\nHSA_XNACK=1")
    facts = facts_of(node, ["host"])
    assert "hunter2" not in str(facts)
    assert facts["host"]["environment"]["/etc/environment"]["HSA_XNACK"] == "1"


def test_os_captures(node_sample):
    for name in ("meminfo-3tib-head.txt", "meminfo-1.5tib.txt"):
        text, expect = node_sample(f"os/{name}")
        assert parse_memory_kib(text) == expect["memtotal_kb"]
    text, expect = node_sample("os/rocm-info-version-files.txt")
    assert all(parse_rocm_version(line.partition(":")[2]) == expect for line in text.splitlines())


@pytest.mark.parametrize("text", ["", "N/A", "seven", "7"])
def test_what_is_no_version_is_refused(text):
    with pytest.raises(Unreadable):
        parse_rocm_version(text)


@given(
    st.text("abc019 ._/", max_size=9).map(str.strip),
    st.sampled_from(["", "'", '"']),
    st.sampled_from(["", "export ", "  "]),
    st.sampled_from(["\n", "\r\n", " # why\n"]),
)
def test_every_spelling_of_an_assignment_reads_the_same(value, quote, lead, end):
    assert parse_assignments(f"# KEY=no\nKEY=old\n\n{lead}KEY={quote}{value}{quote}{end}") == {"KEY": value}


def test_the_module_loads_the_driver_once_and_never_in_check_mode(node):
    unload_driver(node)
    params = {"sysroot": node.root, "subsets": ["pci"], "load_driver": True, "programs": {"smi": "absent,amd-smi"}}
    replies = [gpu_inventory.act(params, check_mode) for check_mode in (True, False, False)]
    assert [(it["changed"], it["driver"]["loaded"]) for it in replies] == [(False, False), (True, True), (False, True)]
    assert replies[0]["programs"] == {"smi": "/opt/rocm/bin/amd-smi"}
    with pytest.raises(Unreadable, match="smi needs a list of places"):
        gpu_inventory.act({**params, "programs": {"smi": None}}, False)


def test_gpu_facts_sets_one_fact_and_only_reads(node):
    unload_driver(node)
    params = {"sysroot": node.root, "subsets": ["host", "pci"]}
    request = json.dumps({"ANSIBLE_MODULE_ARGS": params})
    command = [sys.executable, "-m", gpu_facts.__name__]
    reply = json.loads(subprocess.check_output(command, input=request, text=True, cwd=ROOT / "collections"))
    inventory = gpu_inventory.act(params, False)
    del inventory["raw"], inventory["changed"]
    assert reply["ansible_facts"] == {"instinct": inventory} and not inventory["driver"]["loaded"]
    assert set(reply) - {"invocation"} == {"ansible_facts", "changed"} and not reply["changed"]


def test_amd_smi_s_commands_run_together_after_list_and_one_that_fails_runs_again_alone(node, monkeypatch):
    expected, calls, all_have_begun = facts_of(node)["gpus"], [], threading.Barrier(7, timeout=120)
    with real_processes(), monkeypatch.context() as patch:
        run = Machine.run

        def with_a_busy_lock(machine, argv, *rest, **more):
            if argv[0] == "amd-smi":
                is_first = argv[1] not in calls
                calls.append(argv[1])
                if is_first and argv[1] != "list":
                    all_have_begun.wait()
                if is_first and argv[1] == "xgmi":
                    return Completed(list(argv), 1, "", "Failed to initialize RSMI device mutex")
            return run(machine, argv, *rest, **more)

        patch.setattr(Machine, "run", with_a_busy_lock)
        facts = gather(Machine(node.root))
    assert (calls[0], calls[8:]) == ("list", ["xgmi"])
    assert (json.loads(json.dumps(facts["gpus"])), facts["unreadable"]) == (expected, {})


@pytest.mark.parametrize(
    "answer",
    [(0, '{"error": "Command failed", "code": 30}'), (0, ""), (None, "", "", 60, "did not answer within 60 s")],
    ids=["error", "silence", "time limit"],
)
def test_amd_smi_gets_a_turn_alone_however_it_failed_beside_the_others(node, monkeypatch, answer):
    run, first_answers = Machine.run, {"firmware": answer}

    def crowded(machine, argv, *rest, **more):
        first = argv[0] == "amd-smi" and first_answers.pop(argv[1], None)
        return Completed(list(argv), *first) if first else run(machine, argv, *rest, **more)

    monkeypatch.setattr(Machine, "run", crowded)
    assert (facts_of(node, ["firmware", "counters"])["unreadable"], first_answers) == ({}, {})
