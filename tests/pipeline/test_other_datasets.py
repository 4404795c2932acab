"""Concatenations, torchvision's datasets and subclasses on the fast path."""

import pickle
import random

import numpy as np
import pytest
import torch
import torchvision
from timm.data import create_transform
from torch.utils.data import ConcatDataset, Subset
from torchvision import transforms as v1
from torchvision.datasets import cifar

from hvd_data import ImageFolder, ImageList, Loader
from tests.native.pictures import picture
from tests.native.support import (  # noqa: F401
    COLOUR,
    assert_close,
    augmenting,
    both_paths,
    make_folder,
    needs_core,
)

HEAD = "General path with a native head"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("others") / "train")


def test_each_part_of_a_concatenation_has_its_own_transform(root):
    paths = sorted(root.glob("*/*"))
    parts = [
        ImageFolder(root, augmenting()),
        Subset(torchvision.datasets.ImageFolder(root, augmenting(v1.RandAugment())), [3, -1, 0]),
        ConcatDataset([ImageList(paths, range(12), augmenting(v1.RandomInvert(1)))] * 2),
    ]
    ours, theirs = both_paths(Subset(ConcatDataset(parts), range(-1, 36)), 8)
    for _ in range(2):
        assert_close(list(ours), list(theirs), COLOUR)
        parts[0].target_transform = lambda label: label + int(torch.randint(99, ()))


def test_fields_that_are_no_tensors_and_bad_files_in_a_concatenation(root):
    paths = [*sorted(root.glob("*/*")), root / "absent.png"]
    parts = [ImageList(paths, [f"{part}{n}" for n in range(13)], augmenting()) for part in "ab"]
    with pytest.warns(UserWarning, match="absent.png"):
        assert_close(*map(list, both_paths(ConcatDataset(parts), 8, max_errors=2)))


def test_parts_that_the_core_cannot_do_leave_the_others_native(root):
    whole = ImageFolder(root, augmenting())
    foreign = [(torch.zeros(3, 24, 24), 7)] * 3
    assert_close(*map(list, both_paths(ConcatDataset([whole, foreign]), path=HEAD, num_workers=0)))
    as_bytes = ImageFolder(root, v1.Compose([v1.CenterCrop(24), v1.PILToTensor()]))
    assert "different types" in Loader(ConcatDataset([whole, as_bytes])).explain()


def test_concatenated_folders_that_number_classes_differently_are_refused(root, tmp_path):
    (tmp_path / "b").symlink_to(root / "b")
    parts = [ImageFolder(root), Subset(torchvision.datasets.ImageFolder(tmp_path), [0])]
    with pytest.raises(ValueError, match=r"'b' is 1 in one and 0 in another.*classes="):
        Loader(ConcatDataset(parts))


@pytest.mark.filterwarnings("error:.*classes")
def test_those_that_agree_are_not(root, tmp_path):
    (tmp_path / "b").symlink_to(root / "b")
    Loader(ConcatDataset([ImageFolder(root), ImageFolder(tmp_path, classes=["a", "b"])]))
    Loader(ConcatDataset([ImageFolder(root), ImageFolder(tmp_path, None, lambda label: 1)]))


@pytest.mark.parametrize("base", [ImageFolder, torchvision.datasets.ImageFolder])
def test_a_subclass_that_reads_as_its_parent_does(root, base):
    class Named(base):
        def __init__(self):
            super().__init__(root, augmenting())
            self.title = "mine"

        def __len__(self):
            return 7

    assert_close(*map(list, both_paths(Named())))


def test_a_subset_that_reads_in_its_own_way_does_not(root):
    class Negated(Subset):
        def __getitem__(self, index):
            return -self.dataset[index][0]

        __getitems__ = None

    dataset = Negated(ImageFolder(root, augmenting()), [0, 1])
    assert ".Negated, with a __getitem__ of its own" in Loader(dataset).explain()


def test_imagenet(root):
    torch.save(({"a": ("ant",), "b": ("bee",)}, []), root.parent / "meta.bin")
    assert_close(
        *map(list, both_paths(torchvision.datasets.ImageNet(root.parent, transform=augmenting())))
    )


@pytest.mark.parametrize("kind", [cifar.CIFAR10, cifar.CIFAR100])
def test_cifar(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(cifar, "check_integrity", lambda *_: True)  # the files are made up
    rows = np.stack(
        [np.asarray(picture(32, 32, seed)).transpose(2, 0, 1).ravel() for seed in range(9)]
    )
    folder = tmp_path / kind.base_folder
    folder.mkdir()
    (folder / kind.test_list[0][0]).write_bytes(
        pickle.dumps({"data": rows, "labels": list(range(9))})
    )
    (folder / kind.meta["filename"]).write_bytes(
        pickle.dumps({kind.meta["key"]: list("abcdefghi")})
    )
    steps = [v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip(), v1.ToTensor()]
    dataset = kind(tmp_path, train=False, transform=v1.Compose(steps))
    ours, theirs = both_paths(dataset)
    for _ in range(3):
        assert_close(list(ours), list(theirs), (0, 0))
        dataset.data[:4] //= 2  # after the next epoch's first batches were begun
        dataset.data, dataset.targets = dataset.data[::-1].copy(), dataset.targets[::-1]


def test_timms_generators_reach_a_target_transform(root):
    transform = create_transform(64, is_training=True, auto_augment="rand-m9-mstd0.5-inc1")
    dataset = ImageFolder(root, transform, lambda _: (random.gauss(0, 1), np.random.rand()))
    assert_close(*map(list, both_paths(dataset)), COLOUR, 1 / 255 / 0.229)


class Own:
    def __init__(self, **held):
        vars(self).update(held)

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index

    def __call__(self, image):
        return image


def test_explain_gives_the_cure(root):
    whole = ImageFolder(root, augmenting())
    for dataset, cure in [
        (Own(subset=Subset(whole, [0, 1]), transform=augmenting()), "hvd_data.split(dataset"),
        (ImageFolder(root, Own(base=augmenting())), "MultiView(first, second, ...) in place of"),
        (ImageFolder(root, augmenting(v1.RandomPerspective())), "in place of RandomPerspective"),
    ]:
        assert cure in Loader(dataset).explain()
