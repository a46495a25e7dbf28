"""Site tests over real ssh and sudo, with the real fio, bash and detached runner."""

import pytest

from tests.system.rig import STATE_FOLDER

SECRET = "hf_0123456789abcdef"
TESTS = {
    "scratch": {
        "command": "printenv HUB\nfio --name=w --size=16m --rw=write --bs=1m --verify=crc32c --output-format=json",
        "secrets_file": "/root/hub.env",
        "deadline": "5m",
        "expect": '"error" : 0,',
        "figures": {"write_bytes_per_s": {"after": r'"write" : \{[^}]*?"bw_bytes"', "at_least": 1000}},
    },
    "piped": {
        "command": "fio --name=absent --ioengine=absent --size=1m | cat",
        "deadline": 60,
        "expect": "^Run status",
    },
    "stuck": {
        "command": "fio --name=x --ioengine=null --size=1m --time_based --runtime=600 --rate_iops=5 | cat",
        "deadline": 2,
        "expect": "^Run status",
    },
}


def with_real_fio(node):
    node.remove("usr/bin/fio")
    node.write("root/hub.env", f"HUB={SECRET}", 0o600)


@pytest.fixture(scope="module")
def rig(start_module_rig):
    rig = start_module_rig(1, prepare=with_real_fio)
    rig.write_inventory({"acceptance_poll_seconds": 2, "acceptance_trial": False, "acceptance_site_tests": TESTS})
    rig.output = rig.play("accept.yml", "--tags", "prerequisites,health,performance", "-vvv").output
    return rig


def entry(rig, name):
    return next(it for it in rig.verdict()["nodes"]["node01"]["checks"] if it["id"] == f"site.{name}")


def test_a_real_program_passes_with_its_figure(rig):
    assert entry(rig, "scratch")["status"] == "pass"
    (metric,) = (it for it in rig.verdict()["nodes"]["node01"]["metrics"] if it["id"] == "site.scratch")
    assert metric["name"] == "write_bytes_per_s" and metric["value"] >= 1000


def test_a_pipeline_fails_with_its_first_stage(rig):
    assert entry(rig, "piped")["status"] == "fail" and "exited 1" in entry(rig, "piped")["observed"]


def test_the_deadline_ends_every_process(rig):
    assert (entry(rig, "stuck")["status"], entry(rig, "stuck")["observed"]) == ("fail", "it was stopped after 2 s")
    running = rig["node01"].ssh("cat /proc/[0-9]*/comm || true").stdout
    assert "sshd" in running and "fio" not in running


def test_the_secret_is_in_no_log_or_record(rig):
    folders = (rig.results, rig["node01"] / STATE_FOLDER)
    stored = b"".join(path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file())
    assert b"[masked]\\n" in stored and SECRET.encode() not in stored and SECRET not in rig.output
