"""The order of batches, whatever a service does. This one is played by the test."""

import pickle
import random
import threading
import time
from concurrent.futures import Future

import numpy as np
import pytest

from hvd_data import Loader
from hvd_data.pipeline.executors.service import answers, executor, pacing

pytest.importorskip("cloudpickle")
pytestmark = pytest.mark.filterwarnings("ignore::hvd_data.Advice")


class Unreliable:
    """It answers late, out of order, with nothing, or never."""

    def __init__(self, seed, fates):
        self._random, self._fates, self.asked = random.Random(seed), fates, []

    def attend(self, offer, job_size):
        pass

    def slots(self, offer):
        return 4

    free_slots = workers = slots

    def request(self, offer, content):
        indices, reply = pickle.loads(content).step.indices, Future()
        self.asked.append(int(indices[0]))
        fate = self._random.choice(self._fates)
        report = answers.Report("host", [], "ConnectionError" if fate == "fails" else None)
        buffers = [] if fate == "lost" else answers.packed(report, indices.tolist())
        buffers = [np.frombuffer(bytearray(buffer), np.uint8) for buffer in buffers]
        if fate != "never":
            delay = self._random.random() * 0.1 * (fate == "late")
            threading.Timer(delay, lambda: reply.set_result((buffers, time.monotonic()))).start()
        return reply


@pytest.fixture
def loader_with(monkeypatch):
    monkeypatch.setattr(pacing, "_GRACE", 0.03)
    monkeypatch.setattr(pacing, "_FIRST_PATIENCE", 0.03)

    def build(service, length=120, **options):
        monkeypatch.setattr(executor, "link_to", lambda address: service)
        return Loader(range(length), 2, mode="val", collate_fn=list, service="host:1", **options)

    return build


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_lost_repeated_or_reordered(loader_with, seed, workers):
    service = Unreliable(seed, ["good", "good", "good", "late", "lost", "never"])
    loader = loader_with(service, num_workers=workers, persistent_workers=bool(workers))
    for _ in range(2):
        assert [index for batch in loader for index in batch] == list(range(120))
        assert 0 < loader.stats()["service_fraction"] < 1


def test_a_host_that_keeps_failing_is_an_error(loader_with):
    with pytest.raises(RuntimeError, match="fails where this one does not: ConnectionError"):
        list(loader_with(Unreliable(0, ["fails"]), num_workers=0))


def test_a_loop_that_stands_still_is_not_run_ahead_of(loader_with):
    service = Unreliable(0, ["good"])
    batches = iter(loader_with(service, 10**6, num_workers=0))
    for step in range(1, 30):
        next(batches)
        assert max(service.asked) // 2 < step + 6 + 2
