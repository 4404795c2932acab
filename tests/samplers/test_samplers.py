import collections

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, Subset

from hvd_data import ClassStratifiedSampler, DistributedEvalSampler, ImageList, ShardedSampler
from tests.probes import Draws, alone


@given(st.integers(1, 60), st.integers(1, 9), st.booleans())
def test_unshuffled_shards_are_torchs(length, size, drop_last):
    for rank in range(size):
        ours = ShardedSampler(range(length), size, rank, shuffle=False, drop_last=drop_last)
        theirs = DistributedSampler(range(length), size, rank, shuffle=False, drop_last=drop_last)
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))


@given(st.integers(0, 60), st.integers(1, 9))
def test_evaluation_shards_are_exact(length, size):
    for rank in range(size):
        sampler = DistributedEvalSampler(range(length), size, rank)
        assert list(sampler) == list(range(rank, length, size))
        assert len(sampler) == len(range(rank, length, size))


def test_a_sampler_in_a_plain_dataloader_gives_the_loaders_order():
    sampler = ShardedSampler(range(50), seed=3)
    plain, ours = DataLoader(range(50), 8, sampler=sampler), alone(range(50), 8, seed=3)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        assert torch.equal(torch.cat(list(plain)), torch.cat(list(ours)))


def test_a_trillion_samples_need_no_list():
    sampler = ShardedSampler(range(10**12), 4, 1)
    assert len(sampler) == 10**12 // 4
    assert 0 <= next(iter(sampler)) < 10**12


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_stratified_batches(size, images, classes, deals, unique):
    labels = np.random.default_rng(0).permutation(np.arange(13 * 12) % 13)
    samplers = [
        ClassStratifiedSampler(labels, size, rank, images, classes, deals, unique_classes=unique)
        for rank in range(size)
    ]
    per_deal = 13 // (classes * size if unique else classes)
    assert {len(sampler) for sampler in samplers} == {deals * per_deal}
    dealt = collections.defaultdict(list)
    for number, batches in enumerate(zip(*samplers, strict=True)):
        heads = [tuple(labels[batch[:classes]]) for batch in batches]
        for batch, head in zip(batches, heads, strict=True):
            assert tuple(labels[batch]) == head * images
        assert len(set(heads)) == (size if unique else 1)
        assert len({index for batch in batches for index in batch}) == size * images * classes
        dealt[number // per_deal] += [label for head in set(heads) for label in head]
    assert len(dealt) == deals
    assert all(len(found) == len(set(found)) for found in dealt.values())


def test_leftover_classes_and_all_images_get_their_turn():
    sampler = ClassStratifiedSampler(np.arange(70) % 7, batch_size=2, classes_per_batch=3, epochs=5)
    seen = set()
    for epoch in range(6):
        sampler.set_epoch(epoch)
        seen.update(index for batch in sampler for index in batch)
    assert seen == set(range(70))


def test_a_small_class_repeats_its_images():
    (batch,) = ClassStratifiedSampler(["a", "a", "b"], batch_size=4, classes_per_batch=2)
    assert collections.Counter(batch) == {0: 2, 1: 2, 2: 4}


def test_the_loaders_length_follows_inner_epochs():
    sampler = ClassStratifiedSampler(Draws(40), classes_per_batch=2)
    loader = alone(sampler.data_source, batch_sampler=sampler)
    sampler.set_inner_epochs(5)
    assert sampler.data_source.reads == []
    assert len(loader) == len(list(loader)) == 10
    assert len(loader.sampler) == 20


def with_labels(**attributes):
    return type("Labelled", (torch.utils.data.Dataset,), {"__len__": lambda _: 4, **attributes})()


@pytest.mark.parametrize(
    "source",
    [
        torch.tensor([7, 900, 7, 900]),
        ImageList(np.zeros((4, 2, 2), np.uint8), [7, 900, 7, 900]).targets,
        with_labels(labels=["cat", "dog", "cat", "dog"]),
        with_labels(labels=np.eye(2)[[0, 1, 0, 1]]),
        with_labels(target_indices=[[0, 2], [], [1, 3]]),
        Subset(Subset(Draws(20), range(4, 20)), [0, 1, 4, 9]),
        ConcatDataset([Draws(2), Draws(2)]),
    ],
)
def test_labels_are_found(source):
    batches = ClassStratifiedSampler(source, batch_size=2, classes_per_batch=1)
    assert sorted(map(sorted, batches)) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ShardedSampler(range(9), 4, 4), "rank=4 is outside a world of size 4"),
        (lambda: ShardedSampler(range(9)).set_epoch(-1), "epoch=-1"),
        (lambda: ClassStratifiedSampler([0, 1, 2]), "classes_per_batch=10 .* has 3"),
        (lambda: ClassStratifiedSampler([0, 1, 2], 2, 0, 1, 2, 1, 0, True), "needs 4 classes"),
        (lambda: ClassStratifiedSampler([0, 1], batch_size=0), "batch_size=0"),
        (lambda: ClassStratifiedSampler(with_labels()), "no `target_indices`"),
        (lambda: ClassStratifiedSampler(with_labels(labels=np.ones((4, 3)))), r"shape \(4, 3\)"),
        (lambda: ClassStratifiedSampler([0.5, 1.0]), "label 0.5"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
