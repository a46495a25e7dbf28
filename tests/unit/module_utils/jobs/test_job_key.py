"""The files of the job's key, on one node. Logins are tested on the rig."""

import json
import shutil
import subprocess

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.sshd import describe_server
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.ssh_key import key_offer
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.ssh_key.authorized_keys import (
    with_line,
    without_line,
)
from ansible_collections.instinct.acceptance.plugins.modules import job_key
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.node import Node

LINE = b"restrict ssh-rsa AAAA instinct-acceptance-1"
CONTENTS = st.lists(st.binary(max_size=8) | st.sampled_from([b"\n", b"\r\n", LINE + b"2"])).map(b"".join)
GRANT = {"state": "authorized", "ids": ["a1"], "public_key": "ssh-rsa AAAA", "sources": ["10.0.0.1"]}
SETTINGS = """listenaddress 127.0.0.1:22
listenaddress 0.0.0.0:2222
hostkey /etc/ssh/absent
hostkey /etc/ssh/host
permitrootlogin without-password
pubkeyauthentication yes
authorizedkeysfile .ssh/authorized_keys %h/keys/%u
"""


@given(CONTENTS)
def test_the_line_comes_once_and_goes_without_a_trace(content):
    added = with_line(content, LINE)
    assert added.splitlines()[-1].startswith(LINE) and with_line(added, LINE) == added
    assert without_line(added, b"instinct-acceptance-1") == content


@given(CONTENTS)
def test_a_line_that_someone_adds_meanwhile_stays_a_line_of_its_own(content):
    left = without_line(with_line(content, LINE) + b"theirs\n", b"instinct-acceptance-1")
    assert left.startswith(content) and left.split(b"\n")[-2] == b"theirs" and len(left) <= len(content) + 8


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    node.write("usr/sbin/sshd", f"#!/bin/sh\ncat {tmp_path}/settings", 0o755)
    node.write("usr/bin/getent", '#!/bin/sh\n[ "$2" = root ] && echo root:x:0:0::/root:/bin/sh', 0o755)
    node.write_all("", {"settings": SETTINGS, "root/.profile": ""})
    return node


def act(node, check_mode=False, **options):
    return job_key.act({**job_key.DEFAULTS, "sysroot": node.root, "tool_folders": [], **options}, check_mode)


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
def test_the_server_is_described_by_its_outward_port_and_public_keys(node):
    node.write("usr/bin/ssh-keygen", f'#!/bin/sh\nexec {shutil.which("ssh-keygen")} "$@"', 0o755)
    with pytest.raises(Unreadable, match="no host key"):
        describe_server(Machine(node.root))
    (node / "etc/ssh").mkdir(parents=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", node / "etc/ssh/host"], check=True)
    public = " ".join(node.read("etc/ssh/host.pub").split()[:2])
    assert describe_server(Machine(node.root)) == {"port": 2222, "host_keys": [public]}


def test_check_mode_changes_nothing_and_removal_takes_only_what_was_made(node):
    assert not act(node, check_mode=True, **GRANT)["changed"] and not node.exists("root/.ssh")
    act(node, **GRANT)
    act(node, **GRANT)
    assert len(node.read("root/.ssh/authorized_keys").splitlines()) == 1
    assert act(node, check_mode=True, state="absent")["removed"] == ["a1"] and node.exists("root/.ssh/authorized_keys")
    node.write("root/.ssh/known_hosts", "someone's")
    assert act(node, state="absent")["changed"] and node.listdir("root/.ssh") == ["known_hosts"]
    assert not act(node, state="absent")["changed"]


def test_another_job_s_key_stays_until_it_has_expired(node):
    node.write("root/keys/root", "theirs")
    act(node, **GRANT)
    act(node, **{**GRANT, "ids": ["b2"], "lifetime_s": -1})
    assert act(node, state="absent", ids=["c3"])["removed"] == ["b2"]
    assert [line.split()[-1] for line in node.read("root/keys/root").splitlines()] == [
        "theirs",
        "instinct-acceptance-a1",
    ]


def test_a_key_that_cannot_be_removed_is_reported_and_remembered(node):
    act(node, **GRANT)
    node.remove("root/.ssh/authorized_keys")
    (node / "root/.ssh/authorized_keys").mkdir()
    for _again in range(2):
        assert "Is a directory" in act(node, state="absent")["kept"]["a1"]


@pytest.mark.parametrize(
    ("options", "settings", "message"),
    [
        ({}, ("without-password", "no"), "PermitRootLogin no; name another user"),
        ({}, ("pubkeyauthentication yes", "pubkeyauthentication no"), "PubkeyAuthentication no"),
        ({"user": "nobody"}, ("", ""), "there is no user nobody"),
        ({"ids": ["../x"]}, ("", ""), "expected an id"),
        ({"public_key": "ssh-rsa AAAA\nssh-rsa BBBB"}, ("", ""), "expected a public key"),
        ({"sources": ["*"]}, ("", ""), "expected an IPv4 address"),
        ({"sources": []}, ("", ""), "expected an IPv4 address"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(node, options, settings, message):
    node.replace("settings", *settings)
    with pytest.raises(Unreadable, match=message):
        act(node, **{**GRANT, **options})
    assert not node.exists("root/.ssh") and not node.exists("var")


def test_the_keeper_withdraws_a_key_whose_job_never_starts(node):
    folder = f"{key_offer.OFFERS}a1"
    node.write("usr/bin/ssh", f'#!/bin/sh\necho "$@" >> {node}/asked', 0o755)
    node.write_all(folder, {"key": "", "offer.json": json.dumps({"user": "root", "needed": ["node02"], "until": 0})})
    key_offer.main("a1", node.root)
    assert not node.exists(folder) and "node02 sh /var/lib/instinct-acceptance/keys/a1/revoke" in node.read("asked")
