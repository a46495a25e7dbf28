"""Secrets on the kernel's command line stay on the node."""

import json

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.cmdline import split
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine
from ansible_collections.instinct.acceptance.plugins.module_utils.base.secrets import (
    without_secret_arguments,
    without_secrets,
    without_secrets_on_cmdline,
)
from ansible_collections.instinct.acceptance.plugins.module_utils.collect.kernel_log.scan import LogScan
from ansible_collections.instinct.acceptance.plugins.module_utils.jobs.control import Jobs
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.arguments import stage
from ansible_collections.instinct.acceptance.plugins.module_utils.remediation.boot.edit import Wish
from hypothesis import given
from hypothesis import strategies as st

from extensions.simulator.subjects.power import reboot
from tests.kernel_lines import _TOKENS as INNOCENT
from tests.support import facts_of
from tests.tool_runs import print_instead

SECRET = "hunter2"
ARGUMENTS = [
    "rd.iscsi.password=hunter2",
    "rd.iscsi.in.password=hunter2",
    "iscsi_password=hunter2",
    "netroot=iscsi:user:hunter2@10.0.0.1::::iqn.2020-01.com.example:disk",
    "systemd.setenv=X_TOKEN=hunter2",
    "systemd.set_credential=root:hunter2",
    "inst.ks=https://ops:hunter2@mirror/ks.cfg",
    "url=https://mirror/seed?token=hunter2",
    "inst.proxy=ops:hunter2@proxy:3128",
    "rootpw=hunter2",
    *(f"{name}=hunter2" for name in ("wifi.psk", "db_pass", "authkey", "client_secret")),
    'rootpw="hunter2 hunter2"',
    '"rootpw=hunter2 hunter2"',
    '"systemd.setenv=X_TOKEN=hunter2 hunter2"',
]


def kept_of_log(text, cut=0):
    scan = LogScan()
    for piece in (text.encode()[:cut], text.encode()[cut:]):
        scan.feed(piece)
    scan.finish()
    return json.dumps(scan.entries) + scan.tail.decode() + scan.last_line.decode()


@pytest.mark.parametrize("argument", ARGUMENTS)
def test_an_argument_is_masked_wherever_it_is_printed(argument):
    line, bare = f"ro {argument} iommu=pt", argument.replace('"', "")
    in_json = json.dumps({"cmdline": line, "next": argument})
    masked = [
        without_secrets_on_cmdline(line),
        without_secret_arguments(line),
        without_secrets(line),
        json.dumps(json.loads(without_secret_arguments(in_json))),
        kept_of_log(f"[    0.000000] Command line: {line}"),
        kept_of_log(f"[    0.100000] node kernel: Kernel command line: {line}"),
        kept_of_log(
            f'<5>[    0.2] Unknown kernel command line parameters "{bare} iommu=pt", will be passed to user space.'
        ),
        kept_of_log(f"<7>[    2.000000]     {bare}\n<3>[    3.000000] dracut: failed with {line}"),
    ]
    assert [text for text in masked if SECRET in text or " iommu=pt" not in text] == []


@given(st.lists(st.sampled_from([*INNOCENT, *ARGUMENTS])), st.text("ab '\\=@:/,é", max_size=8), st.integers(0, 99))
def test_masking_changes_no_other_argument_and_may_be_repeated(arguments, odd, cut):
    line = " ".join([f'vncpassword={SECRET}"{odd}"{SECRET}', *arguments])
    masked = without_secrets_on_cmdline(line)
    assert SECRET not in masked + kept_of_log(f"[    0.000000] Command line: {line}", cut)
    assert without_secrets_on_cmdline(masked) == masked
    for before, after in zip(split(line)[0], split(masked)[0], strict=True):
        assert before.key == after.key and (before == after or SECRET in before.text)


def test_arguments_that_only_look_like_secrets_are_kept():
    line = "iommu.passthrough=1 rd.luks.key=/key memmap=4G@8G video=DP-1:1024x768@60 netroot=iscsi:@10.0.0.1::::iqn"
    assert without_secrets_on_cmdline(line) == line == without_secret_arguments(line)


@pytest.fixture
def with_password(node):
    """The node has booted with a password, and will again."""
    stage(Machine(node.root), Wish([f"rd.iscsi.password={SECRET}"]), preview=False)
    reboot(node)
    assert SECRET in node.read("proc/cmdline") and SECRET in node.read("sim/kernel.log")
    return node


def test_a_reading_holds_no_password_and_a_remedy_keeps_the_true_one(with_password):
    facts = facts_of(with_password)
    assert SECRET not in json.dumps(facts)
    assert all("rd.iscsi.password=[masked]" in facts[part]["cmdline"] for part in ("host", "next_boot"))
    stage(Machine(with_password.root), Wish(["nosmt"]), preview=False)
    reboot(with_password)
    assert {f"rd.iscsi.password={SECRET}", "nosmt"} <= set(with_password.read("proc/cmdline").split())


def test_a_boot_entry_that_cannot_be_read_is_quoted_with_no_password(with_password):
    with_password.replace("boot/grub/grub.cfg", SECRET, f"{SECRET} '")
    unreadable = facts_of(with_password, ["os_settings"])["unreadable"]["next_boot.cmdline"]
    assert "GRUB cannot read" in unreadable and SECRET not in unreadable


@pytest.mark.parametrize("lost", [False, True])
def test_a_job_s_output_holds_no_password(with_password, lost):
    print_instead(with_password, "opt/amd/agfhc/agfhc", f"booted with {with_password.read('proc/cmdline')}", 1)
    jobs = Jobs(Machine(with_password.root))
    job_id = jobs.start([{"key": "step", "kind": "agfhc", "params": {"recipe": "pcie_lvl3"}, "timeout_s": 60}])
    if lost:
        with_password.remove(f"{jobs.folder(job_id, 0)}/result.json")
    returned = json.dumps(jobs.status(job_id))
    assert SECRET not in returned and "rd.iscsi.password=[masked]" in returned


@pytest.mark.parametrize(
    "line",
    [
        "env={'HF_TOKEN': 'hunter2 hunter2', 'HOME': '/root'}",
        "password = hunter2",
        "aws_secret_access_key = hunter2",
        "api_key: hunter2",
        "TOKEN:hunter2",
        "curl -H X-Api-Key:hunter2",
        "BMC_PASS:\thunter2",
        '"password" : "hunter2"',
        "fetch --api-key hunter2",
        "ipmitool -I lanplus -U admin -P hunter2",
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,AB\n\n"
        + "hunter2" * 9
        + "\n--",
    ],
)
def test_a_secret_is_masked_as_a_tool_s_log_spells_it(line):
    masked = without_secrets(f"{line} -- pass: FALSE")
    assert SECRET not in masked and masked.endswith("-- pass: FALSE")
    assert json.loads(without_secrets(json.dumps([line, "next"])))[1] == "next"


@pytest.mark.parametrize("name", ["rootpw", "db_pass", "wifi.psk", "PWD"])
@pytest.mark.parametrize("form", ['"{}": "hunter2"', "'{}': 'hunter2'", "{}: hunter2", "{} = hunter2", "{}\t= hunter2"])
def test_a_short_name_is_known_in_each_form_of_a_mapping(name, form):
    assert "hunter2" not in without_secrets(form.format(name))
