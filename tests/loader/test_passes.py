import contextlib
import copy
import itertools
import time

import pytest

from hvd_data import Advice, Loader
from tests.probes import Draws, alone, indices, ranks

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def make(**options):
    return alone(Draws(12), 3, **options)


def epoch(number):
    loader = make()
    loader.set_epoch(number)
    return indices(loader)


def place(loader):
    state = loader.state_dict()
    return state["epoch"], state["position"], state["ended"]


def test_each_pass_is_the_next_epoch_even_after_a_break():
    loader = make()
    assert indices(loader) == epoch(0) != epoch(1)
    for _ in loader:
        if loader.step == 2:
            break
    assert (loader.epoch, loader.step, place(loader)) == (2, 0, (1, 6, False))
    assert indices(loader) == epoch(2)
    assert place(loader) == (3, 0, False)


def test_the_cursor_inside_a_loop():
    loader = make()
    seen = [(loader.epoch, loader.step, *place(loader)[1:]) for _ in loader]
    assert seen == [(0, 1, 3, False), (0, 2, 6, False), (0, 3, 9, False), (0, 4, 12, True)]


@pytest.mark.parametrize("batch_size", [3, 12])
def test_three_peeks_change_nothing(batch_size):
    loader = alone(Draws(12), batch_size)
    for _ in range(3):
        assert indices([next(iter(loader))]) == epoch(0)[:batch_size]
        assert place(loader) == (0, 0, False)
    assert indices(loader) == epoch(0)
    assert loader.epoch == 1


@pytest.mark.parametrize("batch_size", [3, 12])
def test_later_peeks_take_the_steps_of_a_stream(batch_size):
    loader, streamed = alone(Draws(12), batch_size), alone(Draws(12), batch_size)
    for _ in range(3):
        next(iter(loader))
    for batch in streamed.stream(9):
        assert next(iter(loader)).equal(batch)
    assert indices(loader) == indices(streamed)


@pytest.mark.parametrize("options", [{"mode": "val"}, {"shuffle": False}])
def test_peeks_at_data_in_order_always_give_its_first_batch(options):
    loader = make(**options)
    assert [indices([next(iter(loader))]) for _ in range(6)] == [[0, 1, 2]] * 6
    assert indices(loader) == list(range(12))


def test_a_peek_left_in_a_variable_does_not_hold_the_cursor():
    loader = make()
    kept = iter(loader)
    next(kept)
    for number in range(2):
        assert [place(loader)[:2] for _ in loader] == [(number, p) for p in (3, 6, 9, 12)]
        assert place(loader) == (number + 1, 0, False)
    del kept
    assert indices(loader) == epoch(2)


def test_a_used_iterator_left_in_a_variable_does_not_freeze_the_epoch():
    loader = make()
    kept = iter(loader)
    next(kept), next(kept)
    assert indices(loader) == epoch(1)
    with pytest.raises(RuntimeError, match=r"Two passes.*`del` it"):
        loader.state_dict()
    assert indices(loader) == epoch(2)
    assert (loader.epoch, loader.step) == (3, 0)
    del kept
    assert indices(loader) == epoch(3)


def test_rebinding_an_iterator_moves_on():
    loader = make()
    for number in range(3):
        batches = iter(loader)
        assert indices(next(batches) for _ in range(len(batches))) == epoch(number)
        assert place(loader) == (number, 12, True)


@pytest.mark.parametrize("at_step", [1, 2, 4])
@pytest.mark.parametrize("taken", [1, 2, None])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_pass_inside_a_loop_leaves_no_trace(at_step, taken, options):
    loader, seen = make(**options), []
    for step, batch in enumerate(loader, 1):
        before = loader.state_dict()
        if step == at_step:
            for _ in itertools.islice(loader, taken):
                assert loader.state_dict() == before
        assert (loader.epoch, loader.step, loader.state_dict()) == (0, step, before)
        seen.append(batch)
    assert indices(seen) == epoch(0)
    assert indices(loader) == epoch(1)


def test_two_iterators_in_use_give_no_state():
    loader = make()
    first, second = iter(loader), iter(loader)
    next(first), next(first), next(second), next(second)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="Two passes"):
            loader.state_dict()
        next(first)
    del second
    assert place(loader) == (0, 12, True)


def test_passes_inside_another_do_not_repeat_each_other():
    loader = make()
    inner = [indices(loader) for _ in loader]
    assert inner == [epoch(number) for number in range(4)]
    assert indices(loader) == epoch(1)
    peeks = [indices([next(iter(loader))]) for _ in loader.stream(12)]
    assert len(set(map(tuple, peeks))) > 1


@pytest.mark.parametrize("through_sampler", [False, True])
def test_set_epoch_chooses_the_next_pass_only(through_sampler):
    loader, seen = make(), []
    for batch in loader:
        (loader.sampler if through_sampler else loader).set_epoch(7)
        seen.append(batch)
        assert loader.epoch == 0
    assert indices(seen) == epoch(0)
    assert indices(loader) == epoch(7)
    assert indices(loader) == epoch(8)


def test_evaluation_stays_in_its_epoch():
    loader = make(mode="val", shuffle=True)
    assert indices(loader) == indices(loader) == epoch(0)
    loader.set_epoch(2)
    assert indices(loader) == indices(loader) == epoch(2)


def test_set_epoch_keeps_a_loaded_position_only_in_its_epoch():
    loader = make()
    state = {**loader.state_dict(), "epoch": 3, "position": 6}
    loader.load_state_dict(state)
    loader.set_epoch(3)
    next(iter(loader))
    assert (len(loader), len(iter(loader)), loader.step) == (4, 2, 2)
    assert indices(loader) == epoch(3)[6:]
    loader.load_state_dict(state)
    loader.set_epoch(4)
    assert indices(loader) == epoch(4)


def test_after_an_exception_the_state_is_where_the_pass_stopped():
    loader = alone(Draws(12, bad=[7]), 3, shuffle=False)
    batches = iter(loader)
    with pytest.raises(OSError, match="Sample 7"):
        list(batches)
    assert place(loader) == (0, 6, False)
    loader.set_epoch(5)
    assert place(loader) == (5, 0, False)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_script_may_catch_a_batchs_error_and_go_on(workers):
    loader = alone(Draws(12, bad=[0, 7]), 3, shuffle=False, num_workers=workers)
    batches, seen = iter(loader), []
    with contextlib.suppress(StopIteration):
        for _ in range(99):
            with contextlib.suppress(OSError):
                seen += indices([next(batches)])
    assert seen == loader.gather(seen) == [3, 4, 5, 9, 10, 11]
    assert place(loader) == (1, 0, False)


@pytest.mark.parametrize(("taken", "left_at", "first"), [(1, (0, 0), 0), (3, (0, 9), 1)])
def test_a_break_ends_the_pass_even_if_a_variable_keeps_its_iterator(taken, left_at, first):
    loader = make()
    bar = enumerate(loader, 1)
    for step, _ in bar:
        if step == taken:
            break
    assert (loader.epoch, place(loader)[:2]) == (first, left_at)
    assert [indices(loader), indices(loader)] == [epoch(first), epoch(first + 1)]
    assert place(loader) == (first + 2, 0, False)
    assert indices(batch for _, batch in bar) == epoch(0)[3 * taken :]
    assert indices(loader) == epoch(first + 2)


def test_a_loop_is_seen_through_wrappers_and_in_its_except_blocks():
    def progress_bar(batches):
        yield from batches

    loader = make()
    for step, _ in enumerate(progress_bar(loader), 1):
        if step == 1:
            list(loader), list(loader)
        assert place(loader)[:2] == (0, 3 * step)
        try:
            raise KeyError
        except KeyError:
            assert (loader.epoch, loader.step) == (0, step)


@pytest.mark.parametrize("position", [6, 9, 12])
def test_zipped_loaders_resume_at_the_end_of_an_epoch(position):
    pair = make(), make()
    for loader in pair:
        loader.load_state_dict(
            {**loader.state_dict(), "position": position, "ended": position == 12}
        )
    seen = []
    for _ in range(2):
        for first, second in zip(*pair, strict=False):
            assert first.equal(second)
            seen.append(second)
    assert indices(seen) == epoch(0)[position:] + epoch(1)


def test_a_peek_at_a_resumed_epochs_last_batch_is_still_a_peek():
    loader = make()
    loader.load_state_dict({**loader.state_dict(), "position": 9})
    for _ in loader:
        break
    assert indices(loader) == epoch(0)[9:]


def test_steps_count_up_to_the_length_at_another_batch_size():
    loader = alone(Draws(40), 10)
    loader.load_state_dict({**loader.state_dict(), "position": 4})
    assert [loader.step for _ in loader] == [1, 2, 3, 4]


def test_a_stream_inside_a_stream_leaves_no_trace():
    loader = make()
    for step, _ in enumerate(loader.stream(6)):
        if step == 1:
            list(loader.stream(1))
    assert place(loader) == (1, 6, False)


@pytest.mark.parametrize("begin", [iter, Loader.stream])
def test_a_live_pass_follows_a_loaded_state(begin):
    loader = make()
    batches = begin(loader)
    next(batches)
    state, second = loader.state_dict(), next(batches)
    next(batches)
    loader.load_state_dict(state)
    assert next(batches).equal(second)
    assert place(loader) == (0, 6, False)


@pytest.mark.parametrize("lengths", [[10], [1] * 10, [3, 7]])
def test_a_stream_goes_through_a_subclasss_iter(lengths):
    class Negated(Loader):
        def __iter__(self):
            for batch in super().__iter__():
                yield -batch

    loader = Negated(Draws(12), 3, seed=0, num_workers=0)
    seen = [-batch for steps in lengths for batch in loader.stream(steps)]
    assert indices(seen) == (epoch(0) + epoch(1) + epoch(2))[:30]
    assert place(loader) == (2, 6, False)


@pytest.mark.parametrize("lengths", [[12], [1] * 12, [4, 0, 4, 4], [3, 6, 3]])
def test_streams_go_on_where_the_last_one_stopped(lengths):
    loader = make()
    seen = [batch for steps in lengths for batch in loader.stream(steps)]
    assert indices(seen) == epoch(0) + epoch(1) + epoch(2)
    assert indices(loader) == epoch(3)


def test_an_endless_stream_can_be_left_and_taken_up():
    loader = make()
    kept = loader.stream()
    seen = [next(kept) for _ in range(5)]
    assert place(loader) == (1, 3, False)
    seen += itertools.islice(loader.stream(), 2)
    assert place(loader) == (1, 9, False)
    assert indices([*seen, *loader]) == epoch(0) + epoch(1)


def test_a_stream_without_batches_is_an_error():
    with pytest.raises(ValueError, match="no batches"):
        next(ranks(3, Draws(2), 1, mode="val", shard=True)[2].stream())


@pytest.mark.filterwarnings("ignore:The loop spent")  # as it may on a busy machine
def test_a_copy_has_its_own_cursor():
    loader = make()
    list(loader)
    twin = copy.deepcopy(loader)
    twin.sampler.set_epoch(4)
    assert indices(twin) == epoch(4)
    twins = [copy.deepcopy(loader) for _ in loader]
    assert indices(twins[0]) == epoch(1)[3:]
    twins[1].set_epoch(1)
    assert indices(twins[1]) == epoch(1)[6:]


class Clock:
    """Stands in for the time, which only the dataset and the loop advance."""

    now = 0.0

    def __len__(self):
        return 20

    def __getitem__(self, index):
        self.now += 0.15
        return index


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    return clock


def run(loader, seconds_a_step):
    for _ in loader:
        loader.dataset.now += seconds_a_step


def test_stats_give_the_rate_and_the_wait(clock):
    loader = alone(clock, 2)
    assert loader.stats()["samples"] == 0
    run(loader, 0.7)
    expected = {"samples": 20, "seconds": 10, "samples_per_second": 2, "wait_fraction": 0.3}
    assert loader.stats() == pytest.approx(expected)


def test_a_starved_loop_is_warned_once(clock):
    loader = alone(clock, 2)
    with pytest.warns(Advice, match="75% of its time waiting for data. Try") as caught:
        run(loader, 0.1)
    assert caught[0].filename == __file__
    run(loader, 0.1)
