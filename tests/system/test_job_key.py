"""The fabric job's ssh key against real sshd: where it is made, what it may do, and that it always goes."""

import re
import time

import pytest

from tests.system.rig import STATE_FOLDER, image, mpi, wait_until
from tests.system.rig.cluster import DOMAIN

HEAD, PLAIN, UNUSUAL = "node01", "node02", "node03"
OFF = ("rdma_loopback", "rdma_host", "rdma_gpu", "rccl_groups", "rccl_cluster")
OVERRIDES = {
    **{f"fabric.{name}": {"enabled": False} for name in OFF},
    "fabric.launch": {"require_memlock": False},  # The limit is this machine's.
    "fabric.rccl_pairs": {"gpus": 2},
}
OWN_KEYS = f"home/{image.LOGIN}/.ssh/authorized_keys"
# The site keeps keys in a folder of root's, and has moved sshd to another port.
UNUSUAL_SSHD = "Port 2222\nAuthorizedKeysFile /etc/ssh/keys/%u"


@pytest.fixture(scope="module")
def rig(start_module_rig, tmp_path_factory):
    program = mpi.build(4, tmp_path_factory.mktemp("mpi"))

    def prepare(node):
        mpi.install(node, program, 4)
        login = node.read(OWN_KEYS)
        node.write(OWN_KEYS, f"# caf\xe9\r\n{login}".encode("latin-1"), 0o400)  # It does not end in a newline.
        if node.name == UNUSUAL:
            node.append("sim/sshd_config", UNUSUAL_SSHD)
            node.write(f"etc/ssh/keys/{image.LOGIN}", login)

    rig = start_module_rig(3, prepare=prepare, as_delivered=True)
    config = rig.folder / "ssh_config"
    config.write_text(f"{config.read_text()}Host {UNUSUAL}*\nPort 2222\n")
    return rig


@pytest.fixture
def before(rig, tmp_path):
    """The nodes' ssh files as the test finds them. Each test has a record of its own."""
    rig.results = tmp_path / "results"
    variables = {"acceptance_stages": "fabric", "acceptance_overrides": OVERRIDES, "acceptance_poll_seconds": 3}
    rig.write_inventory(variables, {UNUSUAL: {"ansible_ssh_timeout": 5, "acceptance_grace_seconds": 0}})
    for node in rig.nodes.values():
        node.remove("sim/hang")
    return ssh_files(rig)


def ssh_files(rig, names=(HEAD, PLAIN, UNUSUAL)):
    found = {}
    for name in names:
        for folder in map(rig[name].__truediv__, ("root/.ssh", f"home/{image.LOGIN}/.ssh", "etc/ssh/keys")):
            for path in [folder, *folder.rglob("*")] if folder.exists() else []:
                about = path.stat()
                found[path] = about.st_uid, about.st_gid, about.st_mode, path.is_file() and path.read_bytes()
    return found


def offers(rig):
    return re.findall(r"instinct-acceptance-key-\w+", rig[HEAD].ssh("ls /run").stdout)


def start_a_job_that_hangs(rig, **variables):
    rig[PLAIN].write("sim/hang", "")
    run = rig.play("accept.yml", acceptance_wait=False, **variables)
    assert len(offers(rig)) == 1, run.output


def test_a_user_s_key_is_restricted_and_the_cancel_playbook_removes_it(rig, before):
    start_a_job_that_hangs(rig, acceptance_fabric_user=image.LOGIN)
    for name, path in ((PLAIN, OWN_KEYS), (UNUSUAL, f"etc/ssh/keys/{image.LOGIN}")):
        line = rig[name].read(path).splitlines()[-1]
        options = re.match(rf'restrict,from="{rig[HEAD].address}",expiry-time="(\d+)" ssh-rsa ', line)
        assert 23 < (time.mktime(time.strptime(options[1], "%Y%m%d%H%M")) - time.time()) / 3600 < 26
    folder = f"/run/{offers(rig)[0]}"
    assert rig[HEAD].ssh(f"ssh -F {folder}/config {UNUSUAL}{DOMAIN} hostname").stdout == f"{UNUSUAL}\n"
    rig.play("accept.yml", acceptance_stages="prerequisites")  # A run meanwhile leaves the job its key.
    assert rig[HEAD].ssh(f"ssh -F {folder}/config {PLAIN}{DOMAIN} hostname").stdout == f"{PLAIN}\n"
    assert rig[HEAD].ssh(f"stat -c '%U %a' {folder}/key").stdout == f"{image.LOGIN} 600\n"

    run = rig.play("playbooks/cancel.yml")
    assert run.returncode == 0, run.output
    assert (ssh_files(rig), offers(rig)) == (before, [])
    assert [node.listdir(f"{STATE_FOLDER}/keys") for node in rig.nodes.values()] == [[]] * 3


def test_a_killed_runner_needs_no_controller_and_a_node_that_was_away_is_cleaned_when_it_is_back(rig, before):
    reachable = ssh_files(rig, (HEAD, PLAIN))
    start_a_job_that_hangs(rig)
    assert rig[PLAIN].exists("root/.ssh/authorized_keys")
    rig[UNUSUAL].cut_link()
    job = rig[HEAD].listdir(f"{STATE_FOLDER}/jobs")[-1]
    rig[HEAD].ssh(f"sudo kill -9 {rig[HEAD].read_json(f'{STATE_FOLDER}/jobs/{job}/runner.json')['pid']}")
    wait_until(lambda: not offers(rig), "the private key to go")
    assert ssh_files(rig, (HEAD, PLAIN)) == reachable

    rig.play("accept.yml", "--limit", HEAD + DOMAIN, acceptance_stages="prerequisites")
    rig[UNUSUAL].restore_link()
    assert rig[UNUSUAL].exists("etc/ssh/keys/root")
    rig.play("accept.yml", "--limit", UNUSUAL + DOMAIN, "--check", acceptance_stages="prerequisites")
    assert rig[UNUSUAL].exists("etc/ssh/keys/root")
    run = rig.play("accept.yml", "--limit", UNUSUAL + DOMAIN, acceptance_stages="prerequisites")
    assert ssh_files(rig) == before, run.output


def test_a_site_can_forbid_the_key_and_trust_that_exists_is_used_as_it_is(rig, before):
    """The user's own key opens both nodes, but the head node knows neither's host key."""
    rig[HEAD].write(f"home/{image.LOGIN}/.ssh/id_ed25519", (rig.folder / "login").read_bytes(), 0o644)
    rig.write_inventory(
        {"acceptance_stages": "fabric", "acceptance_overrides": OVERRIDES, "acceptance_fabric_user": image.LOGIN},
        {UNUSUAL: {"acceptance_fabric_job_key": False}},
    )
    before, touched = ssh_files(rig), (rig[PLAIN] / OWN_KEYS).stat().st_ctime_ns
    run = rig.play("accept.yml")
    launches = [
        [entry for entry in node["checks"] if entry["id"] == "fabric.launch"]
        for node in rig.verdict()["nodes"].values()
    ]
    assert [entry["status"] for (entry,) in launches] == ["pass", "pass", "unknown"], run.output
    assert f"on {UNUSUAL}{DOMAIN}: ssh: connect to host" in launches[2][0]["observed"]
    assert "acceptance_fabric_job_key is false" in launches[2][0]["observed"]
    assert (ssh_files(rig), offers(rig), (rig[PLAIN] / OWN_KEYS).stat().st_ctime_ns) == (before, [], touched)
