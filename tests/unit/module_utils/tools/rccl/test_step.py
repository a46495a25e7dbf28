import json
import shutil

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.base.machine import Machine, Unreadable
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.context import StepContext
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.rccl.step import run_rccl

from tests.rccl_tables import table


@pytest.fixture
def run(tmp_path):
    def install(path, script):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / path).chmod(0o755)

    def run(script=f"cat {tmp_path}/table", timeout_s=60, **params):
        install("opt/rccl-tests/build/all_reduce_perf", script)
        install("bin/bash", f'exec {shutil.which("bash")} "$@"')
        (tmp_path / "table").write_text(table())
        shutil.rmtree(tmp_path / "step", ignore_errors=True)
        (tmp_path / "step").mkdir()
        return run_rccl(StepContext(Machine(str(tmp_path)), "/step", timeout_s), params)

    return run


def test_a_whole_run_returns_its_rows_and_command(run):
    result = run()
    assert (result["outcome"], len(result["rows"]), result["wrong_values"]) == ("passed", 31, 0)
    assert result["command"] == "/opt/rccl-tests/build/all_reduce_perf -b 8 -e 8G -f 2 -g 8"


def test_a_missing_program_is_named(run):
    with pytest.raises(Unreadable, match="gather_perf is not installed"):
        run(collective="gather")


def test_a_hang_at_start_up_is_stopped(run):
    result = run("exec sleep 60", timeout_s=0.2)
    assert (result["outcome"], result["diagnosis"]["name"]) == ("unknown", "hang_at_start")


def test_settings_win_over_the_script_which_wins_over_defaults(run, tmp_path):
    (tmp_path / "env.sh").write_text("NCCL_ALGO=Ring\nexport NCCL_DEBUG=INFO NCCL_API_TOKEN=hush\n")
    hostile = "a b'; touch $HOME/owned; \"`id`"
    result = run(env_script="/env.sh", env={"NCCL_ALGO": "Tree", "NOTE": hostile}, library_path=["/lib x"])
    (seen,) = result["host_environments"].values()
    assert (seen["NCCL_ALGO"], seen["NCCL_DEBUG"], seen["NOTE"]) == ("Tree", "INFO", hostile)
    assert seen["LD_LIBRARY_PATH"].startswith(f"{tmp_path}/lib x")
    assert result["whole"] and "hush" not in json.dumps(result)


def test_a_missing_script_stops_the_run(run):
    assert run(env_script="/absent.sh")["diagnosis"]["name"] == "env_script"


def test_a_result_file_from_an_earlier_run_is_never_read(run, tmp_path):
    assert run(result_file="/out/result.json")["whole"]
    assert len(json.loads((tmp_path / "out/result.json").read_text())) == 62
    result = run("exit 0", result_file="/out/result.json")
    assert result["outcome"] == "unknown" and "left by an earlier run" in result["problems"][-1]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["result.json.previous"]


def test_a_soak_fills_its_time_by_the_programs_own_account(run, tmp_path):
    obedient = f'sed "s/iters: 20/iters: ${{10:-20}}/" {tmp_path}/table'
    result = run(obedient, duration_s=2000)
    assert result["whole"] and result["runs"] == 4 and 2000 <= result["traffic_s"] < 2100
    assert "the soak is too short" in run(duration_s=2000)["problems"][0]


@pytest.mark.parametrize(
    "params",
    [{"hosts": ["a"]}, {"launcher": "mpirun", "hosts": ["-oProxyCommand=x"]}, {"env": {"UCX_TLS": ""}}, {"cycles": 0}],
)
def test_bad_requests_start_nothing(run, tmp_path, params):
    with pytest.raises(Unreadable):
        run(f"touch {tmp_path}/ran", **params)
    assert not (tmp_path / "ran").exists()


def test_under_srun_each_node_gets_its_own_variables(run, tmp_path):
    # Like srun, this runs the command that follows its options once for each node.
    srun = f"""#!/bin/bash
echo "$@" > {tmp_path}/asked
while [[ $1 == --* ]]; do shift; done
for node in a b; do HOSTNAME=$node SLURMD_NODENAME=$node "$@"; done
"""
    (tmp_path / "usr/bin").mkdir(parents=True)
    (tmp_path / "usr/bin/srun").write_text(srun)
    (tmp_path / "usr/bin/srun").chmod(0o755)
    own = {"a": {"NCCL_IB_GID_INDEX": "1"}, "b": {"NCCL_IB_GID_INDEX": "3"}}
    result = run(launcher="srun", hosts=["a", "b"], host_env=own, env={"NCCL_PROTO": "LL"}, launcher_args=["--qos=x"])
    seen = {host: (env["NCCL_IB_GID_INDEX"], env["NCCL_PROTO"]) for host, env in result["host_environments"].items()}
    assert seen == {"a": ("1", "LL"), "b": ("3", "LL")}
    assert {"--nodes=2", "--nodelist=a,b", "--ntasks-per-node=8", "--qos=x"} <= set(
        (tmp_path / "asked").read_text().split()
    )
