import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """Captures of the real tools. They are other people's data, so they are not kept in this repository."""
    folder = os.environ.get("ACCEPTANCE_SAMPLES")
    if not folder:
        pytest.skip("ACCEPTANCE_SAMPLES is not set")
    return Path(folder)
