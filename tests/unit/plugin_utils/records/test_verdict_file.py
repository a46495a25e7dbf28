import json

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.run import Run
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.verdict_file import EarlierVerdict, in_lines
from hypothesis import given
from hypothesis import strategies as st

TEXTS = st.text(max_size=6) | st.sampled_from(["\n  }", '\n  "other": {\n', '": {', '\n "cluster": {\n', "nodes", "{"])
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)
ENTRIES = st.dictionaries(TEXTS, VALUES, min_size=1, max_size=3)
LAYOUTS = {"in lines": lambda document: "".join(in_lines(document)), "format 1": json.dumps}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(nodes=st.dictionaries(TEXTS, ENTRIES, max_size=4), cluster=ENTRIES, other=ENTRIES)
def test_each_node_comes_out_as_it_went_in_whatever_its_text(layout, nodes, cluster, other):
    document = {"counts": other, "nodes": nodes, "cluster": cluster, "notes": [other]}
    text = LAYOUTS[layout](document)
    verdict = EarlierVerdict(text.encode())
    assert json.loads(text) == document
    assert {host: verdict.node(host) for host in verdict.hosts} == nodes
    assert verdict.cluster() == cluster
    assert verdict.node("a host that it lacks") == {}


def test_a_text_is_sought_in_that_node_alone():
    nodes = {"a": {"verdict": "rejected"}, "b": {"verdict": "accepted"}, "c": {"verdict": "incomplete"}}
    verdict = EarlierVerdict(json.dumps({"verdict": "accepted", "nodes": nodes}).encode())
    assert [host for host in nodes if verdict.node(host, b'"verdict": "accepted"')] == ["b"]


def test_one_that_was_cut_short_anywhere_is_no_verdict(tmp_path):
    nodes = {host: {"verdict": "accepted", "system": {"serial": host}} for host in "ab"}
    text = "".join(in_lines({"nodes": nodes, "cluster": {"checks": []}, "repairs": []}))
    read = []
    for length in range(len(text) + 1):
        (tmp_path / "verdict.json").write_text(text[:length])
        read += [length] if EarlierVerdict.of(Run(tmp_path, sealed=False)) else []
    assert read == [len(text)]
