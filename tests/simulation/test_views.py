"""After every run of the random histories, each report says what verdict.json says, and that blames the right parts."""

import os
from collections import Counter
from pathlib import Path

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports import labels, places
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.publish import publish
from ansible_collections.instinct.acceptance.plugins.plugin_utils.reports.verdict import verdict_document

from tests.simulation.histories import History, try_histories
from tests.simulation.views import hold_every_view, results

HISTORIES = 1000 if os.environ.get("SOAK") else 16


def reported(seen):
    class Reported(History):
        def run(self, how):
            super().run(how)
            if how is not None and (fleet := self.controller.fleet):
                folder = Path(self.controller.scratch.name, str(self.truth.folder))
                publish(folder, fleet, verdict_document(fleet))
                document = hold_every_view(folder)
                seen.update(event["kind"] for node in document["nodes"].values() for event in node["story"])
                seen.update("moved" for _host, it in results(document) for part in it.get("parts", []) if "was" in part)

        def end(self):
            """Chance seldom has a technician exchange two GPUs of one node just after a fault."""
            self.server(0).gpus[0].ecc_errors += 1
            self.run({})
            self.move_gpus((0, 0), (0, 1), {})
            super().end()

    return Reported


def test_every_report_agrees_with_the_verdict():
    seen = Counter()
    try_histories(HISTORIES, shrink=False, history=reported(seen))
    assert seen.keys() >= {"moved", "fault", "move", "repair", "closing"}


def test_blaming_the_present_occupant_of_the_slot_is_caught(monkeypatch):
    as_now = places.Places._as_now
    monkeypatch.setattr(
        places.Places,
        "_as_now",
        lambda self, slot, part, _host: as_now(self, slot, self.now.get(slot, part), self.host),
    )
    with pytest.raises(AssertionError, match="wrong serial"):
        try_histories(HISTORIES, shrink=False, history=reported(Counter()))


def test_a_view_that_strays_from_a_sound_verdict_is_caught(monkeypatch):
    monkeypatch.setattr(labels, "serial_text", lambda _part: "serial 1")
    with pytest.raises(AssertionError, match="wrong serial"):
        try_histories(HISTORIES, shrink=False, history=reported(Counter()))
