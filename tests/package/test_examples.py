import json
import shutil

import yaml

from extensions.simulator.fleet import write_fleet
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
LIST_VARIABLES = """
- hosts: node01
  gather_facts: false
  tasks:
    - copy: {dest: "{{ playbook_dir }}/variables.json", content: "{{ hostvars.node01.keys() | list | to_json }}"}
"""


def test_provisioning_branches_on_the_result_and_nothing_else_leaks(installed):
    nodes = write_fleet(installed.folder / "fleet", 3, {"node01": ["numa_balancing_on"], "node03": ["gpu_hot"]})
    (installed.folder / "list.yml").write_text(LIST_VARIABLES)
    output = installed.run("ansible-playbook", "-i", "fleet/inventory.yml", EXAMPLES / "provision.yml", "list.yml")
    assert "node01 goes into service" in output
    assert "node03 needs a ticket: gpu.idle" in output
    assert nodes["node01"].read("proc/sys/kernel/numa_balancing") == "0"
    verdict = json.loads((installed.folder / "acceptance-results/verdict.json").read_bytes())
    assert list(verdict["nodes"]) == list(nodes)
    names = json.loads((installed.folder / "variables.json").read_bytes())
    ansibles_own = ("ansible_", "inventory_", "group", "playbook_dir", "discovered_", "omit")
    public = {name for name in names if not name.startswith(("__", *ansibles_own))}
    documented = {f"{role}_result" for role in ("acceptance", "remedy_kernel", "remedy_os", "remedy_bios")}
    assert public - {"acceptance_sysroot", "acceptance_tool_sources", "acceptance_profile"} == documented


def test_an_infra_repository_tests_its_role_on_the_simulator(installed):
    repository = shutil.copytree(EXAMPLES / "infra-repo", installed.folder / "infra")
    installed.env["MOLECULE_EPHEMERAL_DIRECTORY"] = str(installed.folder / "ephemeral")
    installed.run("molecule", "test", cwd=repository)
    verdict = json.loads((installed.folder / "ephemeral/fleet/results/verdict.json").read_bytes())
    assert [entry["status"] for entry in verdict["nodes"]["node01"]["checks"] if entry["id"] == "kernel.cmdline"] == [
        "pass"
    ]


def test_a_program_follows_events_and_sliced_jobs_merge(installed):
    nodes = write_fleet(installed.folder / "fleet", 2, {"node02": ["gpu_hot"]})
    outputs = []
    for name, node in nodes.items():  # As AWX slices a job: each slice has its own inventory and its own folder.
        host = {"ansible_connection": "local", "acceptance_sysroot": node.root}
        (installed.folder / f"{name}.yml").write_text(yaml.safe_dump({"all": {"hosts": {name: host}}}))
        outputs.append(
            installed.run("python", EXAMPLES / "run_acceptance.py", f"{name}.yml", name, succeeds=name == "node01")
        )
        shutil.copytree(installed.folder / name / "runs", installed.folder / "merged/runs", dirs_exist_ok=True)
    assert "node01: accepted\nfleet: accepted" in outputs[0]
    assert "node02: rejected gpu.idle" in outputs[1]
    output = installed.run(
        "ansible-playbook", "instinct.acceptance.report", "-e", "acceptance_dir=merged", succeeds=False
    )
    assert "1 accepted, 1 rejected" in output
