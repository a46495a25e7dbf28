import functools
import hashlib
import http.server
import json
import re
import shutil
import subprocess
import threading

import pytest

from extensions.simulator.fleet import node_names, write_fleet
from extensions.simulator.subjects.host import write_os_release
from extensions.simulator.subjects.image import source_files
from tests.support import ROOT, Site, run_playbook

RECORD = "opt/instinct-acceptance/installed.json"


def play(folder, playbook="prepare.yml", arguments="", **variables):
    return run_playbook(playbook, folder / "fleet/inventory.yml", folder / "results", arguments, **variables)


def test_fresh_nodes_are_accepted_under_edition_2026_07_with_no_waiver_or_attestation(tmp_path):
    fresh = ["no_tools", "fresh_install_arguments", "wrong_environment"]
    nodes = write_fleet(tmp_path / "fleet", 4, dict.fromkeys(node_names(4), fresh))
    reboots = {"acceptance_reboot": True, "acceptance_reboot_batch": 3}
    for playbook in ("prepare.yml", "remediate.yml"):
        run = play(tmp_path, playbook, acceptance_profile="mi355x-2026-07", **reboots)
        assert run.passed, run.output
    # In this process, where the edition's rests take no time.
    run = Site(tmp_path, nodes).accept(profile="mi355x-2026-07", training_image="rocm/jax-training:maxtext-v26.4")
    assert run.document["verdict"] == "accepted", run.output
    assert not run.document["waivers"] and not run.document["overrides"]
    assert not list(run.folder.glob("runs/*/nodes/*/*attestation*"))
    for host, node in nodes.items():
        assert [entry["status"] for entry in run.entries(host, "tools.installed")] == ["pass"]
        assert run.status(host, "workload.jax_single_node") == run.status(host, "fabric.rdma_gpu") == "pass"
        assert list(node.read_json(RECORD)["tools"]) == ["openmpi", "perftest", "agfhc", "rccl-tests"]


@pytest.fixture
def mirror(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "fleet/sources")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def commit_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "-m", "stand-in"], ["rev-parse", "HEAD"]):
        answer = subprocess.run([*git, *command], check=True, capture_output=True, text=True)
    return answer.stdout.strip()


def test_a_download_and_a_pinned_commit_and_a_builder_that_drops_out(tmp_path, mirror):
    nodes = write_fleet(tmp_path / "fleet", 3, dict.fromkeys(node_names(3), "no_tools"))
    pinned = commit_of(tmp_path / "repository", source_files("rccl-tests", nodes["node01"].spec["python"]))
    commit_of(tmp_path / "repository", {"stand-in-build": "exit 1"})
    digest = hashlib.sha256((tmp_path / "fleet/sources/agfhc.tar.gz").read_bytes()).hexdigest()
    sources = {
        "rccl-tests": {"git": f"file://{tmp_path}/repository", "commit": pinned},
        "agfhc": {"url": f"{mirror}/agfhc.tar.gz", "sha256": digest},
    }
    wrong = {**sources, "agfhc": {**sources["agfhc"], "sha256": "a" * 64}}
    variables = {
        "node01": {"acceptance_tool_sources": wrong},
        "node02": {"acceptance_tool_sources": sources},
        "node03": {"acceptance_exclude": True},
    }
    (tmp_path / "fleet/host_vars").mkdir()
    for host, given in variables.items():
        (tmp_path / f"fleet/host_vars/{host}.json").write_text(json.dumps(given))

    run = play(tmp_path, arguments="--forks 1")  # So that node01 is the first to offer to build.
    assert not run.passed and "did not match" in run.output and "no build came from node01" in run.output
    assert not nodes["node01"].exists("opt/amd/agfhc") and nodes["node02"].exists("opt/amd/agfhc")

    run = play(tmp_path, arguments="--limit !node01")
    assert run.passed, run.output
    assert {name: tool["source"] for name, tool in nodes["node02"].read_json(RECORD)["tools"].items()} == sources
    assert not nodes["node03"].exists(RECORD)


def test_no_task_for_the_real_package_managers_runs_under_a_sysroot(tmp_path):
    """Ansible's own modules are replaced with ones that only leave a mark, so a broken guard would do no harm."""
    role = tmp_path / "roles/prepare"
    shutil.copytree(ROOT / "roles/prepare", role)
    mark, replaced = json.dumps({"cmd": f"touch {tmp_path}/reached"}), 0
    for file in role.glob("tasks/*.yml"):
        real = r"^( +)ansible\.builtin\.(?:apt|dnf|package|systemd_service):\n(?:\1 .*\n)+"
        text, count = re.subn(real, rf"\1ansible.builtin.command: {mark}\n", file.read_text(), flags=re.M)
        file.write_text(text)
        replaced += count
    assert replaced == 7
    nodes = write_fleet(tmp_path / "fleet", 2, dict.fromkeys(node_names(2), "rvs_missing"))
    write_os_release(nodes["node02"], "rhel", "RHEL", "fedora", "9.6", "9.6")
    tasks = [{"include_role": {"name": "prepare"}, "vars": {"prepare_state": it}} for it in ("present", "absent")]
    (tmp_path / "site.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    run = play(tmp_path, tmp_path / "site.yml")
    assert run.passed and not (tmp_path / "reached").exists(), run.output
    assert "remove" in nodes["node01"].calls("apt-get")[-1] and "remove" in nodes["node02"].calls("dnf")[-1]
