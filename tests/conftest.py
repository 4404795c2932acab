import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def corpus():
    """The folder of real images and label files."""
    folder = os.environ.get("HVD_DATA_CORPUS")
    if not folder:
        pytest.skip("HVD_DATA_CORPUS does not name a folder of real files")
    return Path(folder).resolve()
