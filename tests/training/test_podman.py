"""The container's life cycle under Debian's Podman, in the QEMU guest.

The image is all but empty, and has the guest's own Python mounted. A few lines take MaxText's place, since it would
never start under emulation.
"""

import json
import subprocess

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.training.recipe import SINGLE_NODE, params_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.settings import SettingsReader

from tests.support import ROOT
from tests.vm.guest import Guest, until

PACKAGES = "podman conmon crun golang-github-containers-common libassuan0 libglib2.0-0 libgpgme11 libsubid4 libyajl2"
STAND_INS = {
    "jax.py": """
from types import SimpleNamespace
__version__, local_devices = "0", lambda: [SimpleNamespace(platform="gpu")]
local_device_count = device_count = lambda: 8
""",
    "absl/app.py": "run = lambda main, argv: main(argv)",
    "maxtext/trainers/pre_train/train.py": """
import os, time
def main(argv):
    print("number parameters: 70.554 billion", open("/mounted").read())
    for step in range(int(dict(word.split("=", 1) for word in argv[2:])["steps"])):
        print(f"completed step: {step}, seconds: 300.0, TFLOP/s/device: 9.0, Tokens/s/device: 9.0, loss: 1.0")
    open("/dev/shm/training", "w").close()
    time.sleep(float(os.environ["PAUSE_S"]))
""",
}
IMPORT = """
mkdir -p /var/tmp/image/tmp; cd /var/tmp/image; ln -s usr/lib usr/lib64 .; echo "from the node" >/root/mounted
tar -c . | podman import --change ENV=PATH=/usr/bin - localhost/tiny
"""
RUNNER = """
import json, os, tempfile
from module_utils.base.machine import Machine
from module_utils.tools.context import StepContext
from module_utils.tools.training.tool import run
context = StepContext(Machine(), tempfile.mkdtemp(), 9000, tick=lambda: "was cancelled" * os.path.exists("/run/cancel"))
json.dump({**run(context, json.load(open("params.json"))), "raw": context.raw}, open("result.json", "w"))
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("podman")
    subprocess.run(["apt-get", "download", "-qq", *PACKAGES.split()], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder / "unpacked"], check=True)
    for name, text in {**STAND_INS, "runner.py": RUNNER}.items():
        (folder / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "src" / name).write_text(text)
    files = {f"/{path}": folder / "unpacked" / path for path in ("etc", "usr/bin", "usr/lib", "usr/share/containers")}
    files |= {"/workspace/maxtext/src": folder / "src", "/opt/runner.py": folder / "src/runner.py"}
    running = Guest(tmp_path_factory.mktemp("vm"))
    try:
        running.await_boot()
        running.copy_in({**files, "/opt/module_utils": ROOT / "plugins/module_utils"})
        running.run(IMPORT)
        yield running
    finally:
        running.stop()


def start(guest, pause_s, image="localhost/tiny", **limits):
    given = {
        "profile": "mi355x-2026-07",
        "training_image": image,
        "training_env": {"PAUSE_S": pause_s},
        "training_mounts": ["/usr", "/workspace", "/root/mounted:/mounted"],
        "overrides": {SINGLE_NODE: limits},
    }
    rule = SettingsReader().read({f"acceptance_{name}": it for name, it in given.items()}).profile.rules[SINGLE_NODE]
    guest.run(
        "cd /opt; rm -f result.json /run/cancel /dev/shm/training; cat >params.json; "
        "systemd-run --unit=runner --collect --same-dir python3 runner.py",
        stdin=json.dumps(params_of(rule)).encode(),
    )


def result_once_clean(guest):
    guest.run("while systemctl is-active --quiet runner; do sleep 10; done")
    left = "podman ps -aq; pgrep -f 'acceptance-say[s]' || true"
    until(lambda: not guest.run(left), "the container and its processes to go")
    return json.loads(guest.run("cat /opt/result.json", check=False) or "null")


def test_a_whole_run_names_its_image_and_leaves_nothing(guest):
    start(guest, 0)
    result = result_once_clean(guest)
    assert (result["outcome"], result["training"]["steps_wanted"]) == ("passed", 16), result["raw"]
    assert result["training"]["nodes"][""]["image_id"].startswith(guest.run("podman images -q"))
    assert "from the node" in result["raw"][-1]["text"]


def test_a_missing_image_is_not_pulled(guest):
    start(guest, 0, image="localhost/absent")
    assert "podman does not offer localhost/absent" in result_once_clean(guest)["problems"][0]


def test_a_stall_ends_at_its_deadline(guest):
    start(guest, 9000, stall_s=20)
    result = result_once_clean(guest)
    assert result["outcome"] == "failed" and "after 12 of 12 steps" in result["problems"][0]


@pytest.mark.parametrize(
    "blow",
    ["touch /run/cancel", "systemctl kill --kill-whom=main -s KILL runner", "systemctl kill -s KILL runner"],
    ids=["cancelled", "runner killed", "all of the job's processes killed"],
)
def test_no_container_is_left(guest, blow):
    start(guest, 9000, stall_s=9000)
    guest.run("until [ -e /dev/shm/training ]; do sleep 5; done")
    assert guest.run("podman ps --format '{{.Names}}'").startswith("instinct-acceptance-")
    guest.run(blow)
    assert (result_once_clean(guest) or {"outcome": "unknown"})["outcome"] == "unknown"
