import json
from pathlib import Path

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl import runs
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.rccl.thresholds import named_sets
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config.cvs.rccl_config import KEYS, read_rccl_config
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from hypothesis import given
from hypothesis import strategies as st

FLAT = Path(__file__).parents[3] / "fixtures/cvs/flat.json"


def changed(folder, **keys):
    (folder / "rccl.json").write_text(json.dumps({"rccl": {**json.loads(FLAT.read_text())["rccl"], **keys}}))
    return read_rccl_config(str(folder / "rccl.json"), "dc-ops")


def runs_of(config):
    return [run for name in config.collectives for run in runs.expand(name, runs.RUN_DEFAULTS | config.limits, 8)]


def test_keys_that_cvs_ignores_take_effect(tmp_path):
    config = changed(tmp_path, env_source_script="/home/{user-id}/env.sh", qp_count="4")
    ring, tree, gather = runs_of(config)
    assert (ring["iterations"], ring["env_script"], gather["collective"]) == (5, "/home/dc-ops/env.sh", "gather")
    assert tree["env"] == {
        "NCCL_ALGO": "tree",
        "NCCL_PROTO": "simple",
        "NCCL_PXN_DISABLE": "0",
        "NCCL_IB_QPS_PER_CONNECTION": "4",
        "NCCL_IB_TC": "96",
        "NCCL_DEBUG": "WARN",
    }
    assert config.limits["thresholds"]["2"]["all_reduce"] == {"8589934592": 340.5}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "saved.json").write_text(FLAT.read_text().replace('"True"', "true"), encoding, newline="\r\n")
    assert read_rccl_config(str(tmp_path / "saved.json"), "x") == read_rccl_config(str(FLAT), "x")


def test_thresholds_by_nic_type_and_rank_count(tmp_path):
    entries = {f"all_reduce_perf-{kind}": {"8589934592": {"bus_bw": "330"}} for kind in ("float-16", "half-32")}
    config = changed(tmp_path, nic_model="Thor", results={"thor": entries, "ainic": {}})
    assert (config.limits["thresholds"], config.nic_vendor) == ({"2": {"all_reduce": {"8589934592": 330}}}, "14e4")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"verify_busbw": "True", "colour": "red"}, "Did you mean 'verify_bus_bw'.*unknown key 'colour'"),
        ({"no_of_global_ranks": "24"}, r"no_of_global_ranks \(24\) contradicts no_of_nodes \(2\)"),
        ({"ranks_per_node": "4"}, r"ranks_per_node \(4\) contradicts no_of_local_ranks \(8\)"),
        ({"oob_port": "<changeme>", "mpi_dir": "/{site}/bin"}, "{site} in mpi_dir; <changeme> in oob_port"),
        ({"verify_bus_bw": "Ture"}, "verify_bus_bw: expected true or false"),
        ({"results": {}}, "verify_bus_bw is on, but results holds no threshold"),
        ({"results": {"gather_perf": {"busbw": {}}}}, "results: gather_perf: unknown key 'busbw'"),
        ({"rccl_collective": ["allreduce_perf"]}, "Did you mean 'all_reduce'"),
        ({"start_msg_size": "32g"}, "the first size"),
        ({"cvs_params": {"verify_bus_bw": "False"}}, "given twice"),
        ({"results": json.loads("[" * 30 + "]" * 30)}, "nested more than 8 deep"),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    with pytest.raises(BadInput, match=message):
        changed(tmp_path, **keys)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.sampled_from(["thor", "bus_bw", "8g"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5) | st.just("thor"), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(sorted(KEYS)), json_values, max_size=2))
def test_any_value_is_taken_or_refused_in_words(tmp_path, keys):
    try:
        assert changed(tmp_path, **keys).collectives
    except BadInput as refusal:
        assert "rccl.json: " in str(refusal)


@pytest.mark.parametrize(
    ("file", "nodes", "run_count", "table", "notes"),
    [
        ("rccl_config.json", 2, 9, "cvs-mi355x-2node", 1),
        ("single_node_mi355_rccl.json", 1, 9, "cvs-mi355x-1node", 0),
        ("rccl_config_repo_2025-11.json", 2, 40, "cvs-mi355x-2node", 1),
        ("rccl_config_nested_2026-08.json", 2, 120, "cvs-mi355x-2node", 1),
    ],
)
def test_the_published_files(samples, file, nodes, run_count, table, notes):
    config = read_rccl_config(str(samples / "fabric/cvs-config" / file), "dc-ops")
    assert (config.nodes, len(config.collectives), len(runs_of(config))) == (nodes, 9, run_count)
    assert (config.limits["thresholds"], config.limits["enforce_thresholds"]) == (named_sets()[table], False)
    assert (config.limits["gpus"], config.limits["max_bytes"], len(config.notes)) == (8, 16 << 30, notes)
