"""Hosts that are left out. The excluded one has no sysroot to be found and no valid profile, so any use of it fails."""

import json
import re

import yaml

from extensions.simulator.fleet import write_fleet
from tests.node_files import snapshot
from tests.support import run_playbook

BIOS_NOTE = {"format": 1, "files": {}, "folders": [], "values": {}, "notes": {"backup": "/elsewhere/node02.json"}}


def site(folder, plays, variables):
    """node01 is excluded. As the first host, it is the one that runs the tasks that run once."""
    excluded = {"acceptance_exclude": "yes", "acceptance_profile": "none", "acceptance_sysroot": str(folder / "none")}
    for name, content in {"host_vars/node01": excluded, **variables}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "site.yml").write_text(json.dumps(plays))
    return run_playbook(folder / "site.yml", folder / "inventory.yml", folder / "results")


def test_the_playbooks_leave_hosts_out_and_name_them(tmp_path):
    nodes = write_fleet(tmp_path, 4, {f"node0{number}": ["cmdline_overridden"] for number in range(1, 5)})
    nodes["node02"].remove("sys/bus/pci/devices")
    before = {host: snapshot(node) for host, node in nodes.items()}
    remedy = {"acceptance_reboot": True, "acceptance_remedies": "kernel"}
    plays = [
        {"import_playbook": "instinct.acceptance.remediate", "vars": remedy},
        {
            "import_playbook": "instinct.acceptance.accept",
            "vars": {"acceptance_stages": "health", "acceptance_gate": 0},
        },
        {"import_playbook": "instinct.acceptance.status", "vars": {"acceptance_hosts": "node01"}},
    ]
    inventory = yaml.safe_load((tmp_path / "inventory.yml").read_bytes())
    inventory["controller"] = {"hosts": {"127.0.0.1": {"acceptance_exclude": True, "acceptance_sysroot": "/none"}}}
    (tmp_path / "inventory.yml").write_text(json.dumps(inventory))
    run = site(tmp_path, plays, {"group_vars/all": {"acceptance_hosts": "all:!node04"}})
    assert "acceptance_exclude: 127.0.0.1, node01" in run.output and "no AMD GPU: node02." in run.output, run.output
    assert [host for host, node in nodes.items() if snapshot(node) != before[host]] == ["node03"]
    assert [host for host, node in nodes.items() if node.calls("reboot")] == ["node03"]
    assert list(run.verdicts()) == ["node02", "node03"] and "never examined" not in run.output
    assert not run.passed and "acceptance_exclude leaves out all of node01" in run.output


def test_roles_skip_an_excluded_host_and_its_play_goes_on(tmp_path):
    node = write_fleet(tmp_path, 2, {"node02": ["fresh_install_arguments", "driver_not_loaded_at_boot"]})["node02"]
    node.write_json("var/lib/instinct-acceptance/previous/bios.json", BIOS_NOTE)
    roles = [f"instinct.acceptance.{name}" for name in ("health", "remedy_kernel", "remedy_bios")]
    last = {"debug": {"msg": "went on: {{ inventory_hostname }} {{ acceptance_result.verdict }}"}}
    play = {"hosts": "all", "gather_facts": False, "roles": roles, "tasks": [last]}
    plays = [
        {**play, "serial": 1, "vars": {"acceptance_gate": False}},
        {**play, "roles": [roles[0], roles[2]], "vars": {"acceptance_gate": False, "remedy_bios_state": "restored"}},
    ]
    run = site(tmp_path, plays, {})
    assert re.findall(r"went on: (node0. excluded|node02)", run.output) == [
        "node01 excluded",
        "node02",
        "node01 excluded",
    ]
    assert list(run.verdicts()) == ["node02"]
    assert "node02: the next boot blacklists amdgpu" in run.output
    assert "The BIOS was not restored: a remedy saved its previous values in /elsewhere" in run.output
    assert re.findall(r"^(node0.) +:.*failed=(.)", run.output, re.M) == [("node01", "0"), ("node02", "1")]
