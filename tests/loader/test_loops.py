"""States in the loops that scripts really write."""

import queue
import sys
import threading
from types import SimpleNamespace

import pytest
import torch

from hvd_data.loader import loops
from tests.loader import loop_shapes
from tests.loader.loop_shapes import bar
from tests.probes import Draws, alone, indices

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make(seed=0):
    return alone(Draws(12), 3, seed=seed)


def place(loader):
    state = loader.state_dict()
    return state["epoch"], state["position"]


@pytest.mark.parametrize("check", loop_shapes.CHECKS, ids=lambda check: check.__name__)
def test_this_pythons_loops_are_recognised(check):
    check()


def plain_zip(first, second):
    for _ in zip(first, second, strict=False):
        pass


def kept_zip(first, second):
    pairs = zip(first, second, strict=False)
    for _ in bar(pairs):
        pass
    return pairs


def wrapped_zip(first, second):
    for _ in zip(bar(first), bar(second), strict=False):
        pass


def listed_zip(first, second):
    list(zip(first, second, strict=False))


def counted_zip(*loaders):
    for loader in loaders:
        for _ in zip(range(len(loader)), loader, strict=False):
            pass


@pytest.mark.parametrize("loop", [plain_zip, kept_zip, wrapped_zip, listed_zip, counted_zip])
@pytest.mark.parametrize("batch_size", [3, 12])
def test_equally_long_loaders_run_out_together(loop, batch_size):
    pair = [alone(Draws(12), batch_size, seed=seed) for seed in range(2)]
    for epoch in (1, 2):
        kept = loop(*pair)
        assert [place(loader) for loader in pair] == [(epoch, 0)] * 2, kept


def run_zipped(loaders, wrap, epochs):
    """Each step's indices, and the states taken in it and after each epoch."""
    steps, states = [], []
    while min(loaders, key=len).epoch < epochs:
        for batches in zip(*map(wrap, loaders), strict=False):
            steps.append([indices([batch]) for batch in batches])
            states.append((len(steps), [loader.state_dict() for loader in loaders]))
        states.append((len(steps), [loader.state_dict() for loader in loaders]))
    return steps, states


@pytest.mark.parametrize("wrap", [iter, bar])
@pytest.mark.parametrize("lengths", [(6, 15), (15, 6), (6, 6), (9, 6, 15)], ids=str)
def test_a_zip_of_any_lengths_resumes_as_it_would_have_gone_on(lengths, wrap):
    def loaders():
        return [alone(Draws(length), 3, seed=seed) for seed, length in enumerate(lengths)]

    whole, states = run_zipped(loaders(), wrap, 3)
    assert len(whole) == 6
    for done, saved in states:
        resumed = loaders()
        for loader, state in zip(resumed, saved, strict=True):
            loader.load_state_dict(state)
        assert run_zipped(resumed, wrap, 3)[0] == whole[done:], saved


def test_another_loaders_end_in_the_last_step_is_not_this_ones():
    loader = make()
    for _ in loader:
        list(make(seed=1))
        assert loader.epoch == 0
        if loader.step == 4:
            break
    assert place(loader) == (0, 12)


def test_training_may_be_a_generator():
    def train(loader):
        peeked = iter(loader)
        next(peeked)
        while loader.epoch < 2:
            for step, _ in enumerate(loader, 1):
                if step == 2:
                    list(loader), list(loader)
                yield place(loader)

    loader = make()
    seen = [(inside, place(loader)) for inside in train(loader)]
    assert seen == [((epoch, position),) * 2 for epoch in (0, 1) for position in (3, 6, 9, 12)]


def test_training_may_go_on_in_an_except_block():
    def fail(batches):
        for step, _ in batches:
            if step == 2:
                raise MemoryError

    loader = make()
    kept = enumerate(loader, 1)
    try:
        fail(kept)
    except MemoryError:
        assert place(loader) == (0, 6)
        assert [place(loader) for _ in loader] == [(1, 3), (1, 6), (1, 9), (1, 12)]


def test_a_pass_is_placed_by_its_first_batch():
    loader = make()
    early, late = iter(loader), iter(loader)
    loader.set_epoch(4)
    assert {loader.epoch for _ in early} == {4}
    assert {loader.epoch for _ in late} == {5}


def test_a_state_behind_a_prefetching_thread_needs_the_step():
    def ahead(loader):
        def fill():
            for batch in loader:
                waiting.put(batch)
                if not goes_on.get():
                    break
            waiting.put(None)

        waiting, goes_on = queue.SimpleQueue(), queue.SimpleQueue()
        threads.append((threading.Thread(target=fill, daemon=True), goes_on))
        threads[-1][0].start()
        while (batch := waiting.get()) is not None:
            yield batch
            goes_on.put(True)

    loader, threads = make(), []
    for step, _ in enumerate(ahead(loader), 1):
        with pytest.raises(RuntimeError, match=r"state_dict\(step=n\)"):
            loader.state_dict()
        assert loader.state_dict(step=step - 1)["position"] == 3 * (step - 1)
        if step == 2:
            break
    for _ in range(2):
        assert len(list(ahead(loader))) == 4
    assert place(loader) == (3, 0)
    threads[0][1].put(False)
    threads[0][0].join()


class Prefetcher:
    """Of the kind that apex's example has."""

    def __init__(self, loader):
        self.batches = iter(loader)
        self.preload()

    def preload(self):
        self.ahead = next(self.batches, None)

    def __iter__(self):
        while (batch := self.ahead) is not None:
            self.preload()
            yield batch


def behind_timm(loader):
    timm = pytest.importorskip("timm.data.loader")
    return timm.PrefetchLoader(loader, device=torch.device("cpu"))


@pytest.mark.parametrize("wrap", [Prefetcher, behind_timm])
@pytest.mark.parametrize("stop", [1, 3, 4])
def test_a_state_behind_a_prefetcher_is_of_the_step_that_is_named(wrap, stop):
    data = [(torch.zeros(3, 1, 1, dtype=torch.uint8), number) for number in range(12)]
    loader, resumed, seen = alone(data, 3), alone(data, 3), []
    for step, (_, labels) in enumerate(wrap(loader), 1):
        seen += labels.tolist()
        if step == stop:
            break
    if stop < 4:
        with pytest.raises(RuntimeError, match="step="):
            loader.state_dict()
    with pytest.raises(ValueError, match="step=5, but this pass has gone from step 0 to"):
        loader.state_dict(step=5)
    resumed.load_state_dict(loader.state_dict(step=stop))
    assert sorted(seen + [int(one) for _, labels in resumed for one in labels]) == list(range(12))


def test_no_frame_is_read_for_a_batch(monkeypatch):
    loader, looks = alone(Draws(60), 1), []
    monkeypatch.setattr(
        loops,
        "sys",
        SimpleNamespace(
            version_info=sys.version_info,
            _getframe=lambda depth=0: looks.append(1) or sys._getframe(depth + 1),
        ),
    )
    assert len([loader.state_dict() for _ in loader]) == 60
    assert 0 < len(looks) < 5
