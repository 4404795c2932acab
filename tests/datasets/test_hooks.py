"""What a script for torchvision's datasets overrides or assigns either works or is named."""

import numpy as np
import pytest
import torchvision
from PIL import Image

from hvd_data import ImageFolder, ImageList, ImageTable, Loader, PairedFolder
from tests.datasets.making import write_images


@pytest.fixture
def root(tmp_path):
    write_images(tmp_path, [f"{side}/{n}.png" for side in ("blur", "sharp") for n in range(2)])
    (tmp_path / "labels.csv").write_text("path,label\nblur/0.png,a\nblur/1.png,b\n")
    return tmp_path


@pytest.mark.parametrize("numbers", [{"sharp": 0}, {"sharp": 0, "blur": 5}])
def test_find_classes_means_what_it_does_in_torchvision(root, numbers):
    hook = {"find_classes": lambda self, directory: (list(numbers), numbers)}
    bases = ImageFolder, torchvision.datasets.ImageFolder
    ours, theirs = (type("Chosen", (base,), hook)(root) for base in bases)
    assert (list(ours.samples), ours.classes) == (theirs.samples, theirs.classes)
    ours.transform = torchvision.transforms.ToTensor()
    assert next(iter(Loader(ours, 4, mode="val")))[1].tolist() == theirs.targets


@pytest.mark.parametrize(
    ("result", "message"), [((["a"], {"a": 0}), "names 'a'|names a"), ((["a"], ["a"]), "a dict")]
)
def test_a_wrong_find_classes_is_refused(root, result, message):
    with pytest.raises((TypeError, FileNotFoundError), match=message):
        type("Chosen", (ImageFolder,), {"find_classes": lambda self, directory: result})(root)


def test_make_dataset_is_named(root):
    with pytest.raises(TypeError, match="make_dataset would not be called"):
        type("Listed", (ImageFolder,), {"make_dataset": print})(root)


def test_an_assigned_target_transform_is_applied_or_named(root):
    with pytest.raises(AttributeError, match="does not call a target_transform"):
        PairedFolder(root).target_transform = str
    table, listed = ImageTable(root / "labels.csv"), ImageList([root / "blur/0.png"], [0])
    for dataset in (ImageFolder(root), table, listed):
        dataset.transform, dataset.target_transform = torchvision.transforms.ToTensor(), str
        assert dataset[0][1] == next(iter(Loader(dataset, mode="val")))[1][0] == "0"


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_pairs_whose_targets_are_masks_are_named(root, mode):
    PairedFolder(root)
    for path in (root / "sharp").iterdir():
        Image.fromarray(np.eye(10, 12, dtype=np.uint8)).convert(mode).save(path)
    with pytest.raises(ValueError, match="look like segmentation masks"):
        PairedFolder(root)
    assert PairedFolder(root, targets_are_pictures=True)[0][1].mode == "RGB"
