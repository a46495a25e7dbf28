"""The fabric step's own perftest commands, started by real Open MPI, over Soft-RoCE."""

import json
import re

import pytest

from tests.vm.guest import JOBS

ATTEMPTS = 3
RAIL = {"device": "rxe0", "port": 1, "gid_index": 1, "hip_index": 0}
NODE = {"address": "guest", "hostname": "guest", "group": "", "env": {}, "wanted": True}


def step(name, programs, rail=RAIL, **more):
    launch = {"launcher": "mpirun", "env": {"NCCL_IB_TC": "104"}}
    params = {"test": "rdma", "check": name, "loopback": True, "gpu_memory": False, "min_gbit_s": None, "seconds": 2}
    params |= {"launch": launch, "programs": programs, "tcp_port": 18515, **more}
    nodes = json.dumps({"guest": {**NODE, "rails": [rail]}})
    return {"key": name, "kind": "fabric", "params": params, "timeout_s": 600, "files": {"nodes.json": nodes}}


STEPS = [
    step("sweep", ["ib_write_bw"], seconds=0, extra_args=["-n", "5"], queue_pairs=1),
    step("timed", ["ib_read_bw"], seconds=4, extra_args=["-s", "1024", "-t", "8"]),
    step("latency", ["ib_send_lat"], seconds=4),
    step("no_rocm", ["ib_write_bw"], gpu_memory=True),
    step("no_device", ["ib_write_bw"], {**RAIL, "device": "rxe9"}),
]


def lost_its_clock(result):
    """perftest times the CPU against the wall clock, and takes it for 0 MHz if this machine held the guest up."""
    said = "".join(entry["text"] for entry in result["raw"])
    # Only the client's complaint is kept, so the server's shows as iterations at a rate of zero.
    sign = re.search(r"Correlation coefficient r\^2|^ *\d+ +[1-9]\d*(?:\s+0\.000000){3}", said, re.MULTILINE)
    return bool(sign and result["trials"][0]["rails"][0]["problem"])


def results_of(guest, folder, steps):
    start = {"instinct.acceptance.test_plan": {"steps": steps}, "become": True}
    play = {"hosts": "all", "gather_facts": False, "vars": {"ansible_pipelining": True}, "tasks": [start]}
    (folder / "site.yml").write_text(json.dumps([play]))
    run = guest.play(folder / "site.yml", folder)
    assert run.passed, run.output
    # Polling would take the CPU from perftest.
    written = guest.run(f"flock -s {JOBS}/*/alive true; for file in {JOBS}/*/*/result.json; do cat $file; echo; done")
    guest.run(f"rm -r {JOBS}")
    return {planned["key"]: json.loads(line) for planned, line in zip(steps, written.splitlines(), strict=True)}


@pytest.fixture(scope="module")
def rails(guest, tmp_path_factory):
    folder, results = tmp_path_factory.mktemp("perftest"), {}
    guest.run("ip link set enp4s0 mtu 9000 up; ip address add 192.168.77.1/24 dev enp4s0")
    guest.run("rdma link add rxe0 type rxe netdev enp4s0")
    for _attempt in range(ATTEMPTS):
        if owed := [it for it in STEPS if it["key"] not in results or lost_its_clock(results[it["key"]])]:
            print("running", [it["key"] for it in owed])
            results |= results_of(guest, folder, owed)
    guest.run("rdma link delete rxe0; ip link set enp4s0 down")
    return {key: result["trials"][0]["rails"] for key, result in results.items()}


def test_sweeps_and_timed_runs_are_understood(rails):
    (sweep,), (bandwidth,), (latency,) = rails["sweep"], rails["timed"], rails["latency"]
    assert [rail["problem"] for rail in (sweep, bandwidth, latency)] == ["", "", ""]
    assert min(sweep["gbit_s"], bandwidth["gbit_s"], latency["latency_us"]) > 0


@pytest.mark.parametrize(
    ("name", "quoted", "advice"), [("no_rocm", "use_rocm", "--enable-rocm"), ("no_device", "rxe9", "")]
)
def test_a_refusal_is_quoted_with_its_host_and_a_remedy(rails, name, quoted, advice):
    (rail,) = rails[name]
    assert quoted in rail["problem"] and "guest" in rail["problem"] and rail["remedy"] and advice in rail["remedy"]
