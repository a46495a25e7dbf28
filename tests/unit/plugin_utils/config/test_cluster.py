import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.cvs.cluster import read_cluster
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput

ROOT = Path(__file__).parents[4]
CLUSTER = ROOT / "tests/fixtures/cvs/cluster.json"


@pytest.mark.parametrize("direct", [True, False])
def test_ansible_reads_the_file(tmp_path, direct):
    (tmp_path / "cvs.yml").write_text(f"plugin: instinct.acceptance.cvs_cluster\npath: {CLUSTER}\n")
    enabled = "instinct.acceptance.cvs_cluster" if direct else "auto"
    env = {**os.environ, "ANSIBLE_INVENTORY_ENABLED": enabled, "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    argv = [
        sys.executable,
        "-m",
        "ansible",
        "inventory",
        "--host",
        "192.0.2.12",
        "-i",
        CLUSTER if direct else tmp_path / "cvs.yml",
    ]
    listed = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout
    assert json.loads(listed, object_hook=lambda entry: entry.get("__ansible_unsafe", entry)) == {
        "ansible_user": "dc-ops",
        "ansible_ssh_private_key_file": "/home/dc-ops/.ssh/id_ed25519",
        "acceptance_fabric_address": "198.51.100.12",
        "acceptance_fabric_env": {"NCCL_IB_TC": "96"},
        "acceptance_fabric_head": "192.0.2.12",
        "acceptance_fabric_path": ["/opt/site/bin"],
        "acceptance_fabric_user": "dc-ops",
        "acceptance_tool_folders": ["/opt/site/bin"],
        "cvs_bmc_ip": "203.0.113.12",
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"192.0.2.11"', '"192.0.2.12"', "the key '192.0.2.12' is given twice"),
        ('"192.0.2.11"', '"-oProxyCommand=x"', "is not a host name"),
        ('"198.51.100.11"', '"{{ 7 * 7 }}"', "placeholders are still to be edited"),
        ('"96"', '"$HOME"', "NCCL_IB_TC refers to another variable"),
        ('"node_dict"', '"nodes"', "node_dict lists no node"),
        ('"NA",', '"NA",,', "not valid JSON.*line 7"),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    (tmp_path / "cluster.json").write_text(CLUSTER.read_text().replace(old, new))
    with pytest.raises(BadInput, match=message):
        read_cluster(str(tmp_path / "cluster.json"))


def test_the_unedited_template_is_refused(samples):
    with pytest.raises(BadInput, match=r"\{xx.xx.xx.xx\|hostname\} in node_dict"):
        read_cluster(str(samples / "fabric/cvs-config/cluster.json"))
