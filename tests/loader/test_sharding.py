import collections

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from hvd_data import ClassStratifiedSampler, Loader, ShardedSampler, World
from tests.probes import Draws, alone, indices, interleave, ranks


@given(st.integers(1, 40), st.integers(1, 5), st.integers(0, 6))
def test_any_world_sees_the_batches_and_draws_of_one_process(length, size, extra):
    one = alone(Draws(length), size + extra, seed=5)
    many = ranks(size, Draws(length), global_batch_size=size + extra, seed=5)
    for _ in range(2):
        expected = [batch.tolist() for batch in one]
        steps = [interleave(batches) for batches in zip(*many, strict=True)]
        assert {len(loader) for loader in many} == {len(steps)} == {len(expected)}
        assert steps[:-1] == expected[:-1]
        assert steps[-1][: len(expected[-1])] == expected[-1]
        assert len(steps[-1]) - len(expected[-1]) < size
        assert sorted(row[0] for batch in expected for row in batch) == list(range(length))


def test_the_tail_is_padded_or_dropped():
    assert [[len(b) for b in loader] for loader in ranks(4, Draws(21), 2)] == [[2, 2, 2]] * 4
    assert [[len(b) for b in loader] for loader in ranks(4, Draws(17), 2)] == [[2, 2, 1]] * 4
    dropped = ranks(4, Draws(23), 2, drop_last=True)
    assert [len(loader.sampler) for loader in dropped] == [4] * 4
    assert len({index for loader in dropped for index in indices(loader)}) == 16


@pytest.mark.parametrize("mode", ["val", "test", "demo", "eval"])
def test_evaluation_is_a_single_replica(mode):
    for loader in ranks(3, Draws(7), 3, mode=mode):
        first = torch.cat(list(loader))
        assert first[:, 0].tolist() == list(range(7))
        assert torch.equal(torch.cat(list(loader)), first)
        assert loader.gather(first) is first


def test_evaluation_shards():
    exact = ranks(4, Draws(9), 2, mode="val", shard=True)
    assert [indices(loader) for loader in exact] == [[0, 4, 8], [1, 5], [2, 6], [3, 7]]
    assert [len(loader) for loader in exact] == [2, 2, 2, 2]
    assert indices(ranks(4, Draws(2), 2, mode="val", shard=True)[3]) == []
    padded = ranks(4, Draws(9), 2, mode="val", shard=True, pad=True)
    assert [indices(loader) for loader in padded] == [[0, 4, 8], [1, 5, 0], [2, 6, 1], [3, 7, 2]]


@given(st.integers(1, 70), st.integers(1, 6), st.integers(0, 14), st.integers(0, 3))
def test_evaluation_shards_have_equal_steps_wherever_that_is_possible(length, size, extra, stop):
    width = size + extra
    options = {"global_batch_size": width, "mode": "val", "shard": True}
    loaders = ranks(size, Draws(length), **options)
    shards = [list(loader) for loader in loaders]
    assert sorted(indices(batch for shard in shards for batch in shard)) == list(range(length))
    for rank, (loader, shard) in enumerate(zip(loaders, shards, strict=True)):
        assert (len(loader), len(loader.sampler)) == (len(shard), len(indices(shard)))
        assert all(len(batch) <= len(range(rank, width, size)) for batch in shard)
        assert width % size or indices(shard) == list(range(rank, length, size))
    if length >= size * -(-length // width):
        assert len(set(map(len, shards))) == 1
        seen = [
            one for loader in loaders for one in indices(loader.stream(min(stop, len(loader) - 1)))
        ]
        resumed = alone(Draws(length), 4, mode="val")
        resumed.load_state_dict(loaders[0].state_dict())
        assert sorted(seen + indices(resumed)) == list(range(length))


@pytest.mark.parametrize("options", [{"mode": "train"}, {"shard": True}, {"shard": False}])
def test_a_script_may_say_what_it_means_by_shuffle_false(options):
    expected = [1, 3] if options.get("shard", True) else [0, 1, 2, 3]
    assert indices(ranks(2, Draws(4), shuffle=False, **options)[1]) == expected


def test_unsharded_training_gives_every_rank_everything():
    first, second = (indices(loader) for loader in ranks(2, Draws(9), 2, shard=False))
    assert first == second != sorted(first) == list(range(9))


def test_it_is_a_dataloader():
    dataset = Draws(10)
    loader = Loader(dataset, global_batch_size=5, world=World(1, 2), prefetch_factor=3)
    assert isinstance(loader, DataLoader)
    assert isinstance(loader.sampler, ShardedSampler)
    assert (loader.dataset, loader.batch_size, len(loader)) == (dataset, 2, 2)
    assert list(loader.sampler) == indices(loader)


def test_weights_are_the_same_draws_at_any_size():
    weights = torch.tensor([0.0, 1, 1, 6] * 6)
    one = [batch.tolist() for batch in alone(Draws(24), 6, weights=weights)]
    assert one == [
        interleave(b) for b in zip(*ranks(3, Draws(24), 2, weights=weights), strict=True)
    ]
    assert all(row[0] % 4 for batch in one for row in batch)


def test_balanced_weights_even_out_classes():
    dataset = torch.utils.data.TensorDataset(torch.tensor([0] * 2700 + [5] * 300))
    dataset.targets = dataset.tensors[0]
    counts = collections.Counter(next(iter(alone(dataset, 3000, weights="balanced")))[0].tolist())
    assert counts[5] == pytest.approx(1500, abs=120)


def test_gather_alone_restores_dataset_order():
    loader = alone(Draws(11), 4)
    seen = torch.cat(list(loader))[:, 0]
    next(iter(loader))
    found = loader.gather({"tensor": seen.bfloat16(), "array": seen.numpy(), "list": seen.tolist()})
    assert torch.equal(found["tensor"], torch.arange(11).bfloat16())
    assert np.array_equal(found["array"], np.arange(11))
    assert found["list"] == list(range(11))


def test_gather_refuses_what_it_cannot_place():
    loader = alone(Draws(11), 4)
    with pytest.raises(ValueError, match="no pass to gather"):
        loader.gather([])
    batches = list(loader)
    with pytest.raises(ValueError, match=r"3 entries, but .* 11 samples"):
        loader.gather(batches)
    with pytest.raises(ValueError, match=r"values\['loss'\] is 0.5"):
        loader.gather({"loss": 0.5})
    detached = ranks(2, Draws(4), 2)[0]
    with pytest.raises(RuntimeError, match="detached"):
        detached.gather(indices(detached))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "training"}, "mode='training' is unknown: use one of train, val"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"batch_size": 2.5}, "batch_size=2.5"),
        ({"batch_size": 2, "global_batch_size": 4}, "batch_size=2 and global_batch_size=4"),
        ({"global_batch_size": 3, "world": World(0, 4)}, "global_batch_size=3 .* at least 4"),
        ({"batch_size": 9, "drop_last": True}, "no steps: .* 8 samples.*drop_last=False"),
        ({"dataset": []}, "no steps: .* 0 samples"),
        ({"dataset": iter([1])}, "IterableDataset"),
        ({"dataset": "data/train"}, "ImageFolder"),
        ({"in_order": False}, "in_order=False"),
        ({"generator": torch.Generator(), "seed": 1}, "seed=1 and generator="),
        ({"mode": "val", "pad": True}, "shard=True"),
        ({"pad": True, "drop_last": True}, "pad=True and drop_last=True"),
        ({"sampler": [0], "shuffle": True}, "sampler=list and shuffle=True"),
        ({"sampler": [0], "weights": np.ones(8)}, "sampler=list and weights=ndarray"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "batch_sampler=list and batch_size=2"),
        ({"sampler": ClassStratifiedSampler(range(10))}, "batch_sampler="),
        ({"batch_sampler": ClassStratifiedSampler(range(10))}, "10 labels, but .* 8 samples"),
        ({"sampler": ShardedSampler(range(8), 2, 1), "world": World(0, 2)}, "rank 1 of 2"),
        ({"weights": [1, 2]}, r"shape \(2,\)"),
        ({"weights": [1] * 7 + [-1]}, r"weights\[7\] is -1"),
        ({"weights": [0] * 8}, "All weights are 0"),
        ({"weights": "even"}, "weights='even'"),
        ({"weights": "balanced", "mode": "val"}, "mode='val'"),
        ({"num_workers": -1}, "num_workers=-1"),
        ({"max_errors": -1}, "max_errors=-1"),
        ({"seed": 0.5}, "seed=0.5"),
        ({"timeout": -1}, "timeout=-1"),
        ({"batch_size": 1, "global_batch_size": 4}, "batch_size=1 and global_batch_size=4"),
        ({"sampler": [0], "global_batch_size": 4}, r"excludes global_batch_size=.*sharded\("),
        ({"shuffle": False, "world": World(0, 4)}, 'for evaluation.*mode="val"'),
        ({"fast": "yes"}, "fast='yes'"),
        ({"world": (0, 2)}, r"world=\(0, 2\)"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Loader(**{"dataset": Draws(8), **options})
