import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from hvd_data import ImageFolder, split
from tests.native.support import assert_close, augmenting, both_paths, make_folder, needs_core  # noqa: F401
from tests.probes import Draws


@given(
    labels=st.lists(st.integers(0, 4), min_size=20, max_size=200),
    fractions=st.sampled_from([[0.9, 0.1], [0.29, 0.71], [1 / 3] * 3, [0.5, 0, 0.5], [1]]),
    stratify=st.booleans(),
    seed=st.integers(0, 2**63),
)
def test_parts_are_disjoint_whole_and_in_proportion(labels, fractions, stratify, seed):
    parts = split(labels, fractions, stratify=stratify, seed=seed)
    assert sorted(index for part in parts for index in part.indices) == list(range(len(labels)))
    for part, fraction in zip(parts, fractions, strict=True):
        assert abs(len(part) - fraction * len(labels)) <= 1
        counts = np.bincount([labels[index] for index in part.indices], minlength=5)
        assert (
            not stratify or (abs(counts - fraction * np.bincount(labels, minlength=5)) < 2.5).all()
        )


def test_the_parts_never_change():
    assert list(split(range(20), [0.75, 0.25])[1].indices) == [9, 10, 13, 15, 16]
    assert list(split(range(20), [15, 5], seed=7)[1].indices) == [1, 6, 7, 12, 16]
    assert list(split(Draws(20), [0.6, 0.4], stratify=True)[1].indices) == [
        4,
        7,
        9,
        10,
        13,
        15,
        16,
        18,
    ]


@pytest.mark.parametrize("kind", [ImageFolder, torchvision.datasets.ImageFolder])
def test_each_part_has_its_transform_and_the_fast_path(tmp_path, kind):
    whole = kind(make_folder(tmp_path), own := augmenting(size=5))
    nested = ConcatDataset([Subset(whole, range(8)), whole])
    parts = split(nested, [0.7, 0.3], transforms=[augmenting(size=9), augmenting(size=7)])
    for part, size in zip(parts, (9, 7), strict=True):
        ours, theirs = map(list, both_paths(part))
        assert_close(ours, theirs)
        assert {images.shape[-1] for images, _ in ours} == {size}
    assert whole.transform is own
    assert nested[0][0].shape[-1] == 5


def test_a_dataset_that_passes_its_transform_on_follows_too(tmp_path):
    class Wrapper:
        def __init__(self, transform):
            self.transform, self.folder = transform, ImageFolder(make_folder(tmp_path), transform)

        def __len__(self):
            return len(self.folder)

        def __getitem__(self, index):
            return self.folder[index]

    whole = Wrapper(augmenting(size=5))
    parts = split(whole, [0.5, 0.5], transforms=[augmenting(size=9), augmenting(size=7)])
    assert [one[0][0].shape[-1] for one in (*parts, whole)] == [9, 7, 5]


def test_a_dataset_that_calls_its_joint_transforms_follows_too():
    class Joint(torchvision.datasets.VisionDataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return self.transforms(1, 2)

    (part,) = split(Joint(transform=str, target_transform=float), [1], transforms=[lambda x: -x])
    assert part[0] == (-1, 2.0)
    with pytest.raises(TypeError, match="no `transform`"):
        split(Joint(transforms=max), [1], transforms=[str])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fractions": [0.8, 0.1]}, r"sum to 0\.9; make them sum to 1"),
        ({"fractions": [80, 20]}, "the dataset's 10 samples"),
        ({"fractions": 0.9}, "give a list"),
        ({"fractions": [1.1, -0.1]}, "place 1"),
        ({"fractions": [0.99, 0.01]}, r"fractions\[1\]=0\.01 of 10 samples is none"),
        ({"transforms": [str]}, "does not fit 2 parts"),
        ({"transforms": [str, str]}, "TensorDataset has no `transform`"),
        ({"stratify": True}, "targets"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        split(TensorDataset(torch.arange(10)), **{"fractions": [0.5, 0.5], **arguments})


def test_a_part_refuses_a_transform_that_it_would_ignore():
    with pytest.raises(AttributeError, match="transforms="):
        split(range(4), [2, 2])[1].transform = str
