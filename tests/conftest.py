import multiprocessing
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hvd_data.loader import seeds

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# From Python 3.14 workers come from a fork server, and each would spend seconds on its imports.
multiprocessing.set_forkserver_preload(["torchvision", "hvd_data", "pytest", "hypothesis"])


def pytest_xdist_auto_num_workers(config):
    return min(len(os.sched_getaffinity(0)), 4)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's launches stay with one worker, since they share jobs. They are long, so go first."""
    for item in items:
        if item.get_closest_marker("launch"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
    items.sort(key=lambda item: not item.get_closest_marker("launch"))


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HVD_DATA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def corpus():
    """The folder of real images and label files."""
    folder = os.environ.get("HVD_DATA_CORPUS")
    if not folder:
        pytest.skip("HVD_DATA_CORPUS does not name a folder of real files")
    return Path(folder).resolve()


@pytest.fixture
def quick_disk(monkeypatch):
    """For a test of files that are read directly. A busy machine's disk may be found slow."""
    monkeypatch.setattr("hvd_data.storage.fetching.latency._SLOW_SECONDS", 60)


@pytest.fixture
def forked_workers():
    """For a test whose workers get what cannot be pickled. Python 3.14 does not fork by default."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


@pytest.fixture(autouse=True)
def _unused_seeds():
    """Loaders without a seed begin at 0 in each test, as in a new process."""
    seeds.forget()
