"""`hvd_data.sharded`."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    WeightedRandomSampler,
)

from hvd_data import MixtureSampler, World, sharded
from tests.probes import Draws, alone, indices, interleave


class Uneven:
    """Batches of several sizes, from a generator that each process seeds in its own way."""

    def __init__(self, length):
        self.length, self.generator = length, np.random.default_rng()

    def __iter__(self):
        order = self.generator.permutation(self.length).tolist()
        while order:
            size = int(self.generator.integers(1, 4))
            yield order[:size]
            del order[:size]


def job(size, length, kind, **options):
    def one(rank):
        if kind == "batches":
            own = {"batch_sampler": sharded(Uneven(length))}
        else:
            own = {"sampler": sharded(RandomSampler(range(length))), "batch_size": 2}
        return alone(Draws(length), world=World(rank, size), **{**own, **options})

    return [one(rank) for rank in range(size)]


def steps_of(loaders):
    for batches in zip(*loaders, strict=True):
        assert len({str(loader.state_dict()) for loader in loaders}) == 1
        yield [row for batch in batches for row in batch.tolist()], loaders[0].state_dict()


@given(
    st.integers(1, 30),
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(0, 9),
    st.sampled_from(["indices", "batches"]),
)
def test_an_epoch_is_that_of_one_process_and_resumes_at_any_size(
    length, size, new_size, stop, kind
):
    (one,), many, resumed = (
        job(1, length, kind),
        job(size, length, kind),
        job(new_size, length, kind),
    )
    for loader in (one, *many):
        loader.set_epoch(1)
    expected = {tuple(row) for batch in one for row in batch.tolist()}
    before = list(steps_of(many))[: stop + 1]
    for loader in resumed:
        loader.load_state_dict(before[-1][1])
    steps = [rows for rows, _ in before + list(steps_of(resumed))]
    assert expected <= {tuple(row) for rows in steps for row in rows}
    unpadded = [row[0] for rows in steps[:-1] for row in rows]
    assert len(set(unpadded)) == len(unpadded)
    assert sorted(row[0] for row in expected) == list(range(length))


def test_at_one_global_batch_size_the_steps_are_the_same():
    def steps(size):
        loaders = job(size, 24, "indices", batch_size=None, global_batch_size=6)
        return [interleave(batches) for batches in zip(*loaders, strict=True)], len(loaders[0])

    assert steps(1) == steps(2) == steps(3)


def test_epochs_and_seeds_differ_and_the_tail_may_be_dropped():
    (loader,), (other,) = job(1, 21, "indices"), job(1, 21, "indices", seed=1)
    assert len({tuple(indices(one)) for one in (loader, loader, other)}) == 3
    assert [len(list(one)) for one in job(2, 21, "indices", drop_last=True)] == [5, 5]


@pytest.mark.parametrize("is_batched", [False, True])
def test_it_serves_a_plain_dataloader(is_batched):
    def shard(rank, epoch):
        torch.manual_seed(rank)
        whole = WeightedRandomSampler([1] * 10, 10, replacement=False)
        own = sharded(
            BatchSampler(whole, 2, False) if is_batched else whole, num_replicas=2, rank=rank
        )
        own.set_epoch(epoch)
        loader = DataLoader(range(10), **{"batch_sampler" if is_batched else "sampler": own})
        assert len(loader) == len(list(loader)) == (3 if is_batched else 5)
        return torch.cat(list(loader)).tolist()

    assert set(shard(0, 0) + shard(1, 0)) == set(range(10))
    assert shard(0, 0) != shard(0, 1)


def test_it_passes_the_epoch_on_and_takes_keys_without_end():
    class Keys:
        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            return ((self.epoch, number) for number in itertools.count())

    class Echo(Draws):
        def __getitem__(self, key):
            return key

    loader = alone(Echo(9), 2, sampler=sharded(Keys()), world=World(1, 2), collate_fn=list)
    loader.set_epoch(3)
    assert list(loader.stream(2)) == [[(3, 1), (3, 3)], [(3, 5), (3, 7)]]


def test_a_shard_is_not_sharded_again():
    with pytest.raises(ValueError, match="one rank's shard already"):
        sharded(BatchSampler(DistributedSampler(range(8), 2, 0), 2, False))


def test_a_mixture_takes_a_global_batch_size():
    both = ConcatDataset([Draws(20), Draws(5)])

    def steps(size):
        samplers = [
            MixtureSampler(both, [1, 1], length=30, num_replicas=size, rank=rank)
            for rank in range(size)
        ]
        loaders = [alone(both, sampler=one, global_batch_size=5) for one in samplers]
        return [interleave(batches) for batches in zip(*loaders, strict=True)]

    assert steps(1) == steps(2) == steps(3)
    assert len(steps(1)) == 6
