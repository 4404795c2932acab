"""States in the loops that scripts really write."""

import queue
import threading

import pytest

from tests.loader import loop_shapes
from tests.loader.loop_shapes import bar
from tests.probes import Draws, alone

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


def test_the_longer_loader_of_a_zip_stays_where_it_stopped():
    long = alone(Draws(15), 3)
    plain_zip(make(), long)
    assert place(long) == (0, 12)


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


def test_a_state_behind_a_prefetching_thread_is_never_silent_or_frozen():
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
    for step, _ in enumerate(ahead(loader)):
        with pytest.warns(UserWarning, match="Another thread"):
            loader.state_dict()
        if step == 1:
            break
    for _ in range(2):
        assert len(list(ahead(loader))) == 4
    with pytest.warns(UserWarning, match="earlier iterator"):
        assert place(loader) == (3, 0)
    threads[0][1].put(False)
    threads[0][0].join()
