import itertools
import random

import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
)

from hvd_data import ShardedSampler, World
from tests.probes import Draws, alone, indices, interleave, ranks


def torchs(epoch):
    sampler = DistributedSampler(range(20), 3, 1)
    sampler.set_epoch(epoch)
    return list(sampler)


@pytest.mark.parametrize("batched", [False, True])
def test_a_sampler_is_not_sharded_again_and_shares_the_epoch(batched):
    sampler = DistributedSampler(range(20), 3, 1)
    sampler.set_epoch(2)
    options = {"batch_size": 2, "sampler": sampler}
    if batched:
        options = {"batch_sampler": BatchSampler(sampler, 2, drop_last=False)}
    loader = alone(Draws(20), **options)
    assert (len(loader), len(loader.sampler)) == (4, 7)
    assert [indices(loader), indices(loader)] == [torchs(2), torchs(3)]
    for choose in (
        sampler.set_epoch,
        sampler.set_epoch,
        loader.set_epoch,
        loader.sampler.set_epoch,
    ):
        choose(3)
        assert indices(loader) == torchs(3)


def test_positions_interleave_so_the_draws_are_those_of_one_process():
    loaders = [
        alone(Draws(12), 2, sampler=DistributedSampler(range(12), 3, rank, shuffle=False))
        for rank in range(3)
    ]
    expected = [batch.tolist() for batch in alone(Draws(12), 6, shuffle=False)]
    assert [interleave(batches) for batches in zip(*loaders, strict=True)] == expected


@pytest.mark.parametrize("length", [19, 22, 23])
@pytest.mark.parametrize("sampler_drops", [False, True])
@pytest.mark.parametrize("loader_drops", [False, True])
def test_our_sampler_is_batched_as_torch_would(length, sampler_drops, loader_drops):
    sampler = ShardedSampler(range(length), 3, 2, seed=4, drop_last=sampler_drops)
    expected = list(BatchSampler(sampler, 4, loader_drops))
    loader = alone(range(length), 4, sampler=sampler, drop_last=loader_drops)
    assert loader.sampler is sampler
    assert len(loader) == len(expected)
    assert [batch.tolist() for batch in loader] == expected


def test_a_random_sampler_repeats_by_seed_but_differs_by_rank_and_epoch():
    def run():
        loaders = ranks(2, Draws(20), 4, sampler=RandomSampler(range(20)))
        return [tuple(indices(loader)) for loader in loaders for _ in range(2)]

    assert run() == run()
    assert len(set(run())) == 4


class CutsAGlobalShuffle:
    def __init__(self, rank):
        self.rank = rank

    def __iter__(self):
        return iter(torch.randperm(20)[self.rank :: 2])


def test_ranks_share_the_shuffle_that_a_sampler_cuts_its_shard_from():
    shards = [ranks(2, Draws(20), 4, sampler=CutsAGlobalShuffle(rank))[rank] for rank in range(2)]
    assert sorted(indices(itertools.chain(*shards))) == list(range(20))


class Endless:
    def __iter__(self):
        return itertools.cycle(range(5))


def test_a_sampler_may_be_endless():
    batches = alone(range(5), 1000, sampler=Endless()).stream(3)
    assert torch.cat(list(batches)).tolist() == list(range(5)) * 600


def test_a_used_up_iterator_is_an_error_and_not_an_empty_epoch():
    loader = alone(Draws(4), 2, sampler=iter(range(4)))
    assert indices(loader) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="used up"):
        list(loader)


def test_a_sampler_of_the_wrong_kind_is_named():
    with pytest.raises(TypeError, match="must yield lists of indices"):
        list(alone(Draws(4), batch_sampler=[0, 1]))


class ByKey:
    def __len__(self):
        return 4

    def __getitem__(self, key):
        if key == "bad":
            raise OSError("unreadable")
        return repr(key)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_sampler": [[(True, 0), (False, 1)], [(True, 2)]]},
        {"sampler": ["b", "a", "c"], "batch_size": 2},
        {"sampler": [[0, 1], [2]], "batch_size": None},
        {"sampler": [0.5, 2**70], "batch_size": 1},
    ],
)
def test_keys_of_any_kind_reach_the_dataset_as_in_torch(options, workers):
    loader = alone(ByKey(), num_workers=workers, **options)
    assert list(loader) == list(DataLoader(ByKey(), **options))


@pytest.mark.filterwarnings("ignore:Sample")
def test_a_bad_key_is_replaced_from_its_own_batch():
    loader = alone(ByKey(), 2, sampler=["a", "bad", "c", "d"], max_errors=1)
    assert list(loader) == [["'a'", "'a'"], ["'c'", "'d'"]]
    assert [error.index for error in loader.errors] == ["bad"]


class Counting:
    """YOLOX's kind has a length and no end, and UNITER's says with an error that it has none."""

    def __init__(self, length):
        self.length, self.given = length, 0

    def __len__(self):
        if self.length is None:
            raise ValueError("NOT supported")
        return self.length

    def __iter__(self):
        while True:
            for index in torch.randperm(10):
                self.given += 1
                yield index


@pytest.mark.parametrize("length", [10, None])
def test_a_sampler_is_read_only_a_little_ahead_and_resumes(length):
    first, resumed = (alone(Draws(10), 4, sampler=Counting(length)) for _ in range(2))
    batches = iter(first)
    indices(itertools.islice(batches, 50))
    assert first.sampler.given < 1000
    resumed.load_state_dict(first.state_dict())
    assert indices(resumed.stream(600)) == indices(itertools.islice(batches, 600))


def with_own_generator(seed):
    return RandomSampler(range(20), generator=torch.Generator().manual_seed(seed))


def test_a_samplers_own_generator_gives_new_epochs_that_resume():
    loader = alone(Draws(20), 4, sampler=with_own_generator(1))
    next(iter(loader))
    assert indices(loader) == list(with_own_generator(1))
    seen, state = indices(loader.stream(2)), loader.state_dict()
    resumed = alone(Draws(20), 4, sampler=with_own_generator(1))
    resumed.load_state_dict(state)
    rest = indices(loader)
    assert indices(resumed) == rest
    assert sorted(seen + rest) == list(range(20))
    other = alone(Draws(20), 4, sampler=with_own_generator(2))
    other.set_epoch(1)
    assert len({str(one) for one in (seen + rest, indices(loader), indices(other))}) == 3


class ShufflesInPlace(list):
    def __iter__(self):
        random.shuffle(self)
        return super().__iter__()


def test_a_sampler_that_has_lost_its_order_is_not_resumed():
    first, resumed = (alone(Draws(20), 4, sampler=ShufflesInPlace(range(20))) for _ in range(2))
    list(first.stream(7))
    resumed.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match=r"another order each time.*shuffle a copy"):
        list(resumed)


def test_an_empty_batch_is_an_error():
    with pytest.raises(ValueError, match="empty batch"):
        list(alone(Draws(4), batch_sampler=[[0, 1], [], [2]]))


def test_a_batch_samplers_state_means_the_same_or_is_refused():
    def make(batch_size, seed=0, kind=BatchSampler):
        sampler = DistributedSampler(range(40), 1, 0, seed=seed)
        return alone(Draws(40), batch_sampler=kind(sampler, batch_size, drop_last=False))

    first, resumed = make(4), make(8)
    seen = indices(first.stream(3))
    resumed.load_state_dict(first.state_dict())
    assert sorted(seen + indices(resumed)) == list(range(40))
    with pytest.raises(ValueError, match=r"seed=0.*seed=1"):
        make(4, seed=1).load_state_dict(first.state_dict())
    grouped = type("Grouped", (BatchSampler,), {})
    with pytest.raises(ValueError, match=r"batch_size=4.*batch_size=8"):
        make(8, kind=grouped).load_state_dict(make(4, kind=grouped).state_dict())


def test_a_resized_world_is_refused():
    world = World(0, 2)
    loader = alone(Draws(8), 2, sampler=[0, 2, 4, 6], world=world)
    vars(world).update(vars(World(0, 1)))
    with pytest.raises(RuntimeError, match="rank 0 of 2, and this is now rank 0 of 1"):
        iter(loader)


class AdvancesItself(DistributedSampler):
    def __iter__(self):
        order = super().__iter__()
        self.set_epoch(self.epoch + 1)
        return order


def test_only_the_scripts_own_set_epoch_moves_the_loader():
    sampler = AdvancesItself(range(20), 3, 1)
    sampler.set_epoch(np.int64(2))
    loader = alone(Draws(20), 2, sampler=sampler)
    next(iter(loader))
    assert indices([*loader.stream(1), *loader.stream(3)]) == torchs(2)
    loader.set_epoch(5)
    assert list(sampler) == torchs(5)


def test_evaluation_over_a_sequential_sampler_is_a_single_replica():
    loader = ranks(2, Draws(4), 2, mode="val", sampler=SequentialSampler(range(4)))[1]
    assert loader.gather(indices(loader)) == [0, 1, 2, 3]
