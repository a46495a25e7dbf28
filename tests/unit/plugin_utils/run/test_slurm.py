"""What a run in service hands back when Slurm changes under it. tests/system has the real slurmctld."""

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.errors import ModuleFailed
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.session import Session
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.slurm import Handover


@pytest.mark.parametrize(
    ("at_first", "at_last", "resumed"),
    [
        (None, "rejected: gpu.ecc", ["node01"]),
        ("rejected: gpu.ecc", "under test", []),
        ("waiting to be tested again", "waiting to be tested again", []),
    ],
)
def test_the_drain_that_counts_is_the_one_at_the_end(tmp_path, at_first, at_last, resumed):
    session, undrained = Session(tmp_path / "session"), []
    session.reset({"hosts": ["node01"], "check_mode": False})
    options = {"slurm": True, "in_service": True, "stages": ["health"], "slurm_node": None, "tool_folders": []}
    result = {"verdict": "accepted", "passed": True, "checks_not_passed": []}
    session.save_host("node01", {"options": {**options, "force": False}, "result": result, "held": False})

    def slurm_with(reason):
        def call(_module, arguments, _become):
            if not reason:
                raise ModuleFailed("scontrol exited 1")
            undrained.extend(arguments.get("undrain", []))
            node = {"allocated": False, "drained": True, "ours": True, "in_service": False}
            return {"nodes": {"node01": {**node, "reason": f"instinct.acceptance: {reason}"}}}

        return Handover(session, call, print)

    slurm_with(at_first).take()
    slurm_with(at_last).hand_back()
    assert undrained == resumed
    assert session.host("node01")["result"]["passed"]
