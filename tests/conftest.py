import contextlib
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from extensions.simulator.fleet import write_fleet, write_node
from tests.in_process import in_process
from tests.support import ROOT, Site

settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _stand_ins_in_process(request):
    """The other suites are there to run real programs."""
    wanted = any({"unit", "e2e"} & set(item.path.relative_to(ROOT).parts) for item in request.session.items)
    with in_process() if wanted else contextlib.nullcontext():
        yield


@pytest.fixture(scope="session")
def samples():
    """Captures of the real tools. They are other people's data, so they are not kept in this repository."""
    folder = os.environ.get("ACCEPTANCE_SAMPLES")
    if not folder:
        pytest.skip("ACCEPTANCE_SAMPLES is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def node_sample(samples):
    """Gives a capture's text, and the values that its index expects."""
    index = {entry["file"]: entry["expect"] for entry in json.loads((samples / "node/index.json").read_bytes())}
    return lambda name: ((samples / "node" / name).read_text(), index[name])


@pytest.fixture
def node(tmp_path):
    return write_node(tmp_path / "node")


@pytest.fixture
def make_site(tmp_path):
    def make(count=1, faults=None, **spec):
        return Site(tmp_path, write_fleet(tmp_path / "fleet", count, faults, **spec))

    return make
