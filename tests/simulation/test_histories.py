"""`make test-simulation` tries a minute of histories. `make soak` tries 10,000, then takes out each rule in turn."""

import os

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run import hand_over
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict import load_tests, node_record
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.entries import Opener
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.ledger import By, Cause, Ledger
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.node import NodeJudge
from ansible_collections.instinct.acceptance.plugins.plugin_utils.verdict.waivers import Waivers

from tests.simulation.histories import try_histories

SOAK = bool(os.environ.get("SOAK"))
SEEDS, HISTORIES_PER_SEED = (40, 250) if SOAK else (1, 120)
# What is put in each rule's place, and which half of the promise that must break.
FALSE_ACCEPT, NOT_ACCEPTED = "false accept", "is not accepted"
EITHER = f"{FALSE_ACCEPT}|{NOT_ACCEPTED}"
RULES = {
    "a repair closes": (Ledger, "_repairs", lambda *_: iter(()), NOT_ACCEPTED),
    "a replacement closes": (Ledger, "_another_suspect_was_replaced", lambda *_: False, NOT_ACCEPTED),
    "a changed setup closes": (Ledger, "_setup_changed", lambda *_: False, NOT_ACCEPTED),
    "luck closes nothing": (Ledger, "_cause", lambda *_: Cause(By.READING), FALSE_ACCEPT),
    "a repair closes nothing after it": (Ledger, "_came_after", lambda *_: True, FALSE_ACCEPT),
    "a finding follows its part": (Ledger, "_hosts_of", lambda _self, entry: [entry.host], FALSE_ACCEPT),
    "a waiver excuses nothing after it": (Waivers, "_covers", lambda *_: True, FALSE_ACCEPT),
    "a new event is a new finding": (Opener, "_is_same_state", lambda _self, old, new: old.is_like(new), EITHER),
    "a pass has a setup": (load_tests, "what_changed", lambda *_: [], FALSE_ACCEPT),
    "a failed criterion stays": (node_record, "changed_on_purpose", lambda *_: True, FALSE_ACCEPT),
    "a run owes its reading": (NodeJudge, "_run_that_stored_nothing", lambda *_: "", FALSE_ACCEPT),
    "the node is a second witness": (hand_over, "take_in", lambda *_: None, FALSE_ACCEPT),
}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_history_breaks_the_promise(seed):
    given_up = 5  # Hypothesis abandons a history that draws too much.
    assert try_histories(HISTORIES_PER_SEED + given_up, seed, shrink=not SOAK) >= HISTORIES_PER_SEED


@pytest.mark.skipif(not SOAK, reason="make soak runs it")
@pytest.mark.parametrize("name", RULES)
def test_without_this_rule_some_history_does(name, monkeypatch):
    owner, attribute, stand_in, complaint = RULES[name]
    monkeypatch.setattr(owner, attribute, stand_in)
    with pytest.raises(AssertionError, match=complaint):
        try_histories(2000, shrink=False)
