import pytest
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.training.assessment import troubles

CRITERIA = {
    "hardware": "gpu",
    "devices": 8,
    "min_parameters_billion": 405,
    "max_loss_rise_percent": 5,
    "min_nodes": 2,
    "rdma_networks": "IB",
    "straggler_percent": 20,
}
SOUND = {
    "steps": 100,
    "exit_code": 0,
    "platform": "gpu",
    "devices": 8,
    "all_devices": 24,
    "parameters_billion": 405.853,
    "networks": ["IB"],
    "image_id": "5e",
    "gemm_tflops": 1400.0,
}
WAITS = {"steps": 40, "exit_code": None, "ended_by": "stall", "frozen": False}
LOST_A_PEER = {"steps": 40, "exit_code": 134, "error": "another task died", "error_kind": "peer"}
KILLED = {"steps": 40, "exit_code": 137}


@pytest.mark.parametrize(
    ("second", "others", "expected"),
    [
        ({"gemm_tflops": 1200.0}, {}, []),
        ({"gemm_tflops": 1100.0}, {}, [("straggler", "b")]),
        ({"gemm_tflops": 2800.0}, {}, []),
        ({**WAITS, "frozen": True}, WAITS, [("stalled", "b")]),
        ({**WAITS, "frozen": True}, LOST_A_PEER, [("stalled", "b")]),
        (WAITS, WAITS, [("stalled", "abc")]),
        (KILLED, LOST_A_PEER, [("crashed", "b")]),
        (KILLED, WAITS, [("crashed", "b")]),
        (KILLED, KILLED, [("crashed", "abc")]),
        (LOST_A_PEER, KILLED, [("crashed", "ac")]),
        (LOST_A_PEER, LOST_A_PEER, [("crashed", "abc")]),
        ({**KILLED, "error": "GPU Hang", "error_kind": "gpu"}, KILLED, [("crashed", "b")]),
        ({**KILLED, "error": "RESOURCE_EXHAUSTED", "error_kind": "memory"}, WAITS, [("out_of_memory", "b")]),
        ({**KILLED, "steps": 0}, {**WAITS, "steps": 0}, [("not_started", "b")]),
        ({"steps": 99}, {}, [("cut_short", "b")]),
        ({"exit_code": 1}, {}, [("crashed", "b")]),
        ({"unheard": "its daemon died"}, {**WAITS, "ended_by": "signal"}, [("interrupted", "b")]),
        ({**WAITS, "ended_by": "signal"}, LOST_A_PEER, [("interrupted", "abc")]),
        ({"last_loss": 30.0}, {}, [("bad_loss", "abc")]),
        ({"last_loss": 11.76}, {"last_loss": 11.76}, [("bad_loss", "abc")]),
        ({"last_loss": 7.0}, {"last_loss": 7.0}, []),
        ({"networks": ["IB", "Socket"]}, {}, [("over_tcp", "b")]),
        ({**WAITS, "networks": ["Socket"]}, WAITS, [("over_tcp", "b")]),
        ({"networks": ["IB", "Pigeon"]}, {}, [("no_sign_of_rdma", "b")]),
        ({"networks": []}, {}, [("no_sign_of_rdma", "b")]),
        ({"image_id": "7f"}, {}, [("not_started", "b")]),
        ({"all_devices": 8}, {}, [("not_as_required", "b")]),
        ({"parameters_billion": None}, {}, [("not_as_required", "b")]),
        ({**WAITS, "ended_by": "loss", "bad_loss": "nan at step 40"}, LOST_A_PEER, [("bad_loss", "abc")]),
    ],
)
def test_a_node_is_named_only_by_what_it_alone_shows(second, others, expected):
    nodes = {name: {**SOUND, **(second if name == "b" else others)} for name in "abc"}
    progress = {"first_loss": 12.0, "lowest_loss": 1.0, "last_loss": 3.0}
    training = {"steps_wanted": 100, "nodes": nodes, "progress": progress}
    assert [(it.kind.value, "".join(it.suspects)) for it in troubles(training, CRITERIA)] == expected
