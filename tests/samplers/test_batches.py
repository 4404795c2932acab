"""Mixtures, groups and repeats."""

import collections
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader

from hvd_data import ShardedSampler
from hvd_data.samplers import GroupedBatchSampler, MixtureSampler
from tests.probes import Draws, alone, indices, interleave

FIXTURE = Path(__file__).parent.parent / "fixtures" / "states_v1_samplers.json"
LENGTH, WIDTH = 40, 12
GROUPS = [number % 7 % 3 for number in range(LENGTH)]


def parts(*sizes):
    return ConcatDataset([range(size) for size in sizes])


def make(kind, rank, size, dataset=None, **options):
    place = {"num_replicas": size, "rank": rank, "seed": 5}
    if kind == "groups":
        options["batch_sampler"] = GroupedBatchSampler(GROUPS, WIDTH // size, **place)
    elif kind == "repeats":
        options["sampler"] = ShardedSampler(range(LENGTH), repeats=3, **place)
    else:
        weights = [0.5, 0.3, 0.2] if kind == "mixture" else [2**0.5, 1, np.pi]
        options["sampler"] = MixtureSampler(parts(25, 4, 11), weights, length=50, **place)
    batch_size = {} if kind == "groups" else {"batch_size": WIDTH // size}
    return alone(dataset or Draws(LENGTH), **batch_size, **options)


KINDS = ["mixture", "irregular mixture", "groups", "repeats"]


def steps(loaders, count):
    """Each step's samples and draws, and the state after it."""
    streams = zip(*(loader.stream(count) for loader in loaders), strict=True)
    return [(interleave(batches), loaders[0].state_dict()) for batches in streams]


@pytest.mark.parametrize("kind", KINDS)
def test_any_size_resumes_any_step_with_the_steps_of_one_process(kind):
    count = 2 * len(make(kind, 0, 1))
    whole = steps([make(kind, 0, 1)], count)
    for done in range(count):
        size = (2, 3, 4, 6)[done % 4]
        loaders = [make(kind, rank, size) for rank in range(size)]
        for loader in loaders if done else ():
            loader.load_state_dict(whole[done - 1][1])
        assert {len(loader) for loader in loaders} == {count // 2}
        for (rows, state), (expected, saved) in zip(
            steps(loaders, count - done), whole[done:], strict=True
        ):
            assert (rows[: len(expected)], state) == (expected, saved)
            assert len(rows) - len(expected) < size


@pytest.mark.parametrize("kind", KINDS)
def test_a_plain_dataloader_gets_the_same_indices(kind):
    loader = make(kind, 1, 3)
    loader.set_epoch(2)
    plain = DataLoader(range(LENGTH), batch_sampler=loader.batch_sampler)
    assert (len(plain), torch.cat(list(plain)).tolist()) == (len(loader), indices(loader))
    assert len(loader.sampler) == len(indices(loader))


@pytest.mark.parametrize("kind", KINDS)
def test_the_orders_are_stored_formats(kind):
    """The fixture stands for users' checkpoints: never regenerate it."""
    saved, loader = json.loads(FIXTURE.read_text())[kind], make(kind, 1, 3)
    loader.load_state_dict(saved["state"])
    assert [batch[:, :2].tolist() for batch in loader.stream(5)] == saved["batches"]


def assert_mixes(sizes, weights, first_epoch, length, width, bound):
    sampler = MixtureSampler(parts(*sizes), weights, length=length)
    drawn = []
    for epoch in range(first_epoch, first_epoch + 3):
        sampler.set_epoch(epoch)
        drawn += sampler
    drawn, ends = np.array(drawn), np.cumsum(sizes)
    for size, end, weight in zip(sizes, ends, weights, strict=True):
        is_its = (end - size <= drawn) & (drawn < end)
        counts = np.convolve(is_its, np.ones(width), "valid")
        assert np.abs(counts - width * weight / sum(weights)).max() < bound
        assert weight or not is_its.any()
        # Whole laps lie on either side of some place, so no sample is far ahead of another.
        for prefix in np.array_split(np.arange(is_its.sum()), 7):
            times = np.bincount(drawn[is_its][: prefix.max(initial=0)] - (end - size), None, size)
            assert times.max() - times.min() <= 1 + bool(first_epoch)


SIZES = st.integers(20, 1500)


@settings(max_examples=25)
@given(st.lists(st.tuples(SIZES, st.integers(0, 20)), max_size=7), SIZES, st.integers(1, 60))
def test_a_mixture_keeps_its_shares_and_goes_through_each_part(others, length, width):
    assert_mixes(*zip((30, 3), *others, strict=True), 0, length, width, bound=2)


@settings(max_examples=10)
@given(
    st.lists(st.tuples(SIZES, st.floats(1e-6, 1)), min_size=2, max_size=7), st.integers(0, 10**9)
)
def test_so_does_one_with_irregular_weights_at_any_depth(described, epoch):
    sizes, weights = zip(*described, strict=True)
    assert_mixes(sizes, weights, epoch, 7000, 256, bound=4)
    assert_mixes(sizes, weights, epoch, 7000, 20_000, bound=5)


def test_every_rank_gets_every_part():
    for rank in range(4):
        shard = np.array(list(MixtureSampler(parts(3000, 1000), [3, 1], num_replicas=4, rank=rank)))
        assert (shard >= 3000).mean() == pytest.approx(0.25, abs=0.06)


def test_weights_are_relative_and_may_change_between_epochs():
    sampler = MixtureSampler(parts(9, 9), [0.7, 0.3])
    assert list(sampler) == list(MixtureSampler(parts(9, 9), torch.tensor([7, 3])))
    loader = alone(Draws(18), 6, sampler=sampler)
    state = loader.state_dict()
    sampler.weights = [0, 1]
    assert min(indices(loader)) >= 9
    with pytest.raises(ValueError, match="another order"):
        loader.load_state_dict(state)


def test_a_mixture_of_a_billion_resumes_at_its_end():
    dataset = parts(9 * 10**8, 10**8)
    loader = alone(Draws(10**9), 10, sampler=MixtureSampler(dataset, [1, 1]))
    loader.load_state_dict({**loader.state_dict(), "epoch": 90, "position": 10**9 - 20})
    assert sum(index < 9 * 10**8 for index in indices(loader)) == 10


@given(
    st.lists(st.sampled_from("abcd"), min_size=1, max_size=60), st.integers(1, 4), st.integers(0, 6)
)
def test_a_step_has_one_group_and_an_epoch_each_sample_once(groups, size, extra):
    def epoch(size):
        samplers = [
            GroupedBatchSampler(groups, global_batch_size=width, num_replicas=size, rank=rank)
            for rank in range(size)
        ]
        assert all(len(sampler) == len(list(sampler)) for sampler in samplers)
        return [interleave(map(torch.tensor, step)) for step in zip(*samplers, strict=True)]

    width = size + extra
    one = epoch(1)
    assert sorted(index for step in one for index in step) == list(range(len(groups)))
    assert len(one) == sum(-(-count // width) for count in collections.Counter(groups).values())
    for step, expected in zip(epoch(size), one, strict=True):
        assert (step[: len(expected)], set(step)) == (expected, set(expected))
        assert len({groups[index] for index in step}) == 1
        assert len(step) == width or len(step) % size == 0


def test_groups_may_be_rows_and_short_steps_may_be_dropped():
    sampler = GroupedBatchSampler([(4, 3)] * 5 + [(3, 4)] * 3, 2, drop_last=True)
    assert sorted([index < 5 for index in batch] for batch in sampler) == [[0, 0], [1, 1], [1, 1]]
    first = list(sampler)
    sampler.set_epoch(1)
    assert list(sampler) != first


@pytest.mark.filterwarnings("ignore:Sample")
@pytest.mark.parametrize("kind", ["groups", "mixture"])
def test_a_substitute_keeps_the_group_or_the_part(kind):
    group = GROUPS.__getitem__ if kind == "groups" else lambda i: (i >= 25) + (i >= 29)
    found = indices(make(kind, 0, 1, Draws(LENGTH, bad=[3, 26, 30]), max_errors=3))
    assert list(map(group, found)) == list(map(group, indices(make(kind, 0, 1))))


@given(st.integers(1, 50), st.integers(1, 5))
def test_repeats_come_in_a_row_with_draws_of_their_own(length, repeats):
    sampler = ShardedSampler(range(length), repeats=repeats)
    assert (
        list(sampler) == np.repeat(list(ShardedSampler(range(length))), repeats)[:length].tolist()
    )
    (batch,) = alone(Draws(length), length, sampler=sampler)
    assert len(batch[:, 1].unique()) == length


def test_unshuffled_repeats_reach_the_whole_dataset():
    sampler = ShardedSampler(range(6), shuffle=False, repeats=2)
    assert indices(alone(Draws(6), 6, sampler=sampler).stream(2)) == np.repeat(range(6), 2).tolist()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MixtureSampler([range(2)], [1]), "is a list: pass torch's ConcatDataset"),
        (lambda: MixtureSampler(parts(2, 0), [1, 1]), "Part 1 .* is empty"),
        (lambda: MixtureSampler(parts(2, 2), [1] * 4), r"\[1, 1, 1, 1\]: give a list of 2"),
        (lambda: MixtureSampler(parts(2, 2), "12"), "weights='12'"),
        (lambda: MixtureSampler(parts(2, 2), [1, -1]), r"weights\[1\] is -1"),
        (lambda: MixtureSampler(parts(2, 2), [np.nan, 1]), r"weights\[0\] is nan"),
        (lambda: MixtureSampler(parts(2, 2), [0, 0]), "above 0"),
        (lambda: MixtureSampler(parts(2, 2), [1, 1], length=0), "length=0"),
        (lambda: alone(range(5), sampler=MixtureSampler(parts(2), [1])), "over 2 .* has 5"),
        (lambda: GroupedBatchSampler([], 2), r"groups=\[\]"),
        (lambda: GroupedBatchSampler([1, np.nan], 2), r"groups\[1\] is nan"),
        (lambda: GroupedBatchSampler([1, None], 2), r"groups=\[1, None\]"),
        (lambda: GroupedBatchSampler(parts(2), 2), "which is a dataset"),
        (lambda: GroupedBatchSampler([1], 0), "batch_size=0"),
        (lambda: GroupedBatchSampler([1], 2, global_batch_size=2), "exclude each other"),
        (lambda: GroupedBatchSampler([1], global_batch_size=2, num_replicas=3), "at least 3"),
        (lambda: GroupedBatchSampler([1, 2], 2, drop_last=True), "largest group has 1"),
        (lambda: alone(range(3), batch_sampler=GroupedBatchSampler([1])), "1 entries.* 3 samples"),
        (lambda: alone(range(1), sampler=GroupedBatchSampler([1])), "as batch_sampler="),
        (lambda: ShardedSampler(range(3), repeats=0), "repeats=0"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_grouped_state_needs_its_global_batch_size():
    other = alone(Draws(LENGTH), batch_sampler=GroupedBatchSampler(GROUPS, 5, seed=5))
    with pytest.raises(ValueError, match=r"global_batch_size=12.*global_batch_size=5"):
        other.load_state_dict(make("groups", 0, 2).state_dict())
