"""A stored step whose parse is thrown away must come back from its raw output, unless the node had other doubts."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.catalog import TOOLS
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.archive import Archive, history_of
from ansible_collections.instinct.acceptance.plugins.plugin_utils.records.raw_output import raw_entries, raw_text
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.history import History
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.reparse import parsed_again
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.test_format1 import unpack

PARSED = ("figures", "faults", "rows", "console", "tests", "totals")


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """Each stored step of every tool, passed and failed, with the inventory of its time."""
    found = []
    for name, host in (("mi300x", "node01"), ("results", "node01"), ("results", "node04")):
        unpack(name, folder := tmp_path_factory.mktemp(name))
        history = History(history_of(Archive(folder / "results").runs(), host))
        found += [(piece, history.facts_at(piece)) for piece in history.of_kind("step")]
    return found


def not_understood(piece, problem="no table was printed", change=str):
    data = {key: [] if key in PARSED else value for key, value in piece.data.items()}
    raw = SimpleNamespace(text=lambda: change(piece.raw.text()))
    return replace(piece, data={**data, "outcome": "unknown", "problems": [problem]}, raw=raw)


def test_every_tool_s_result_comes_back_from_its_raw_output(steps):
    assert {piece.data["kind"] for piece, _ in steps} == {kind for kind, tool in TOOLS.items() if tool.replay_params}
    assert {piece.data["outcome"] for piece, _ in steps} == {"passed", "failed"}
    for piece, inventory in steps:
        again = parsed_again(not_understood(piece), inventory).data
        assert again["outcome"] == piece.data["outcome"], piece.label
        assert (again.get("figures"), again.get("rows")) == (piece.data.get("figures"), piece.data.get("rows"))


@pytest.mark.parametrize(
    "problem",
    [
        "the step did not finish within 60 s",
        "agfhc was cancelled",
        "processes [7] could not be ended",
        "the disk that holds /var/lib/instinct-acceptance is full, so output may be missing",
        "the node rebooted during this step",
        "results.json is older than this run",
        "results.json is a link to another run's file",
        "/var/lib/instinct-acceptance/jobs/1/00/agfhc/second/results.json: Input/output error",
    ],
)
def test_a_doubt_that_is_not_about_the_output_stays(steps, problem):
    assert {parsed_again(not_understood(piece, problem), facts).data["outcome"] for piece, facts in steps} == {
        "unknown"
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "",
        lambda text: text.replace("[exit status 0]", "[exit status -9]"),
        lambda text: text + "\n===== one more  [exit status 0]\nFAIL\n",
        lambda text: text + "\n===== /a file that nothing reads\nFAIL\n",
        lambda text: text.replace("]\n", "]\n[... shortened; the whole text is in a folder ...]\n", 1),
    ],
)
def test_raw_output_that_is_not_whole_gives_no_pass(steps, change):
    outcomes = {parsed_again(not_understood(piece, change=change), facts).data["outcome"] for piece, facts in steps}
    assert "passed" not in outcomes


@given(st.lists(st.tuples(st.sampled_from([0, 1, -9, None]), st.text("ab =[]/\n"))))
def test_raw_text_reads_back(outputs):
    texts = [(code, text.replace("===== /", "")) for code, text in outputs]
    entries = raw_entries(raw_text([{"source": "tool -x", "exit_code": code, "text": text} for code, text in texts]))
    assert [(it["exit_code"], it["text"].rstrip()) for it in entries] == [(code, text.rstrip()) for code, text in texts]


@pytest.mark.parametrize(("code", "settled"), [("output", True), ("other", False), ("from_a_later_release", False)])
def test_only_the_codes_that_are_about_the_output_are_settled(steps, code, settled):
    for piece, facts in steps:
        stored = not_understood(piece)
        again = parsed_again(replace(stored, data={**stored.data, "problem_codes": [code]}), facts)
        assert again.data["outcome"] == (piece.data["outcome"] if settled else "unknown")


def test_one_results_file_does_not_pass_for_another_that_could_not_be_read(make_site):
    site = make_site()
    node, program = site.nodes["node01"], "opt/amd/agfhc/agfhc"
    (node / program).rename(node / f"{program}.real")
    node.write(program, '#!/bin/sh\n"$0.real" "$@" && mkdir -p agfhc/second/results.json', 0o755)
    entry = site.accept(stages="burn_in", trial=False).entry("node01", "agfhc.all_lvl5")
    assert (entry["status"], "second/results.json: Is a directory" in entry["observed"]) == ("unknown", True)
