"""The fabric step's own perftest commands, started by real Open MPI, over Soft-RoCE."""

import json

import pytest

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
    step("timed", ["ib_read_bw", "ib_send_lat"], seconds=4, extra_args=["-s", "1024", "-t", "8"]),
    step("no_rocm", ["ib_write_bw"], gpu_memory=True),
    step("no_device", ["ib_write_bw"], {**RAIL, "device": "rxe9"}),
]


@pytest.fixture(scope="module")
def rails(guest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("perftest")
    guest.run("ip link set enp4s0 mtu 9000 up; ip address add 192.168.77.1/24 dev enp4s0")
    guest.run("rdma link add rxe0 type rxe netdev enp4s0")
    tasks = [
        {"instinct.acceptance.test_plan": {"steps": STEPS}},
        {
            "instinct.acceptance.test_plan": {"latest": True},
            "register": "plan",
            "until": "plan.jobs[-1].state != 'running'",
            "retries": 60,
            "delay": 10,
        },
    ]
    keep = {"ansible.builtin.copy": {"content": "{{ plan.jobs[-1] | to_json }}", "dest": f"{folder}/job.json"}}
    tasks = [*({**task, "become": True} for task in tasks), {**keep, "delegate_to": "localhost"}]
    play = {"hosts": "all", "gather_facts": False, "vars": {"ansible_pipelining": True}, "tasks": tasks}
    (folder / "site.yml").write_text(json.dumps([play]))
    run = guest.play(folder / "site.yml", folder)
    guest.run("rdma link delete rxe0; ip link set enp4s0 down; rm -r /var/lib/instinct-acceptance/jobs")
    assert run.passed, run.output
    steps = json.loads((folder / "job.json").read_bytes())["steps"]
    return {done["key"]: done["result"]["trials"][0]["rails"] for done in steps}


def test_sweeps_and_timed_runs_are_understood(rails):
    (sweep,), (bandwidth, latency) = rails["sweep"], rails["timed"]
    assert [rail["problem"] for rail in (sweep, bandwidth, latency)] == ["", "", ""]
    assert min(sweep["gbit_s"], bandwidth["gbit_s"], latency["latency_us"]) > 0


@pytest.mark.parametrize(
    ("name", "quoted", "advice"), [("no_rocm", "use_rocm", "--enable-rocm"), ("no_device", "rxe9", "")]
)
def test_a_refusal_is_quoted_with_its_host_and_a_remedy(rails, name, quoted, advice):
    (rail,) = rails[name]
    assert quoted in rail["problem"] and "guest" in rail["problem"] and rail["remedy"] and advice in rail["remedy"]
