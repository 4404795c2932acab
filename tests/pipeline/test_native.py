"""The fast path through `Loader`, against the general path."""

import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils.data import Subset
from torchvision import transforms as v1
from torchvision.transforms import v2

import hvd_data
from hvd_data import ImageFolder, Loader, PairedFolder, World
from hvd_data.recipes import semi_supervised_loaders
from hvd_data.recipes.paws.transforms import paws_transforms
from hvd_data.recipes.smit.transform import smit_transform
from hvd_data.transforms import MultiView
from tests.native.pictures import encoded, exif_of, picture
from tests.native.support import (  # noqa: F401
    COLOUR,
    GEOMETRY,
    assert_close,
    augmenting,
    both_paths,
    make_folder,
    needs_core,
    settle,
    wait_until,
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("native"))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "val"},
        {"weights": "balanced"},
        {"world": World(1, 3)},
        {"num_workers": 0},
        {"num_workers": 9},
    ],
    ids=str,
)
def test_three_epochs_are_the_general_paths(root, options):
    ours, theirs = both_paths(ImageFolder(root, augmenting()), 5, **options)
    for _ in range(3):
        assert_close(list(ours), list(theirs))


@pytest.mark.parametrize(
    "indices", [[5, -1, 0, 5], range(3, 9), np.arange(4), torch.arange(4)], ids=str
)
def test_through_subsets(root, indices):
    dataset = Subset(Subset(ImageFolder(root, augmenting()), range(11, -1, -1)), indices)
    assert_close(*map(list, both_paths(dataset)))


@pytest.mark.skipif(
    hasattr(np.True_, "__index__"), reason="to this NumPy a bool is an index, in any Subset"
)
def test_a_mask_is_not_taken_for_indices(root):
    with pytest.raises(TypeError):
        list(Loader(Subset(ImageFolder(root, augmenting()), np.arange(12) < 6), 2, fast=True))


def test_an_index_outside_the_dataset_is_an_error(root):
    with pytest.raises(IndexError, match="12"):
        list(Loader(Subset(ImageFolder(root, augmenting()), [0, 12]), 2, fast=True))


@pytest.mark.parametrize("kind", [ImageFolder, torchvision.datasets.ImageFolder])
def test_a_target_transform_draws_after_the_transform(root, kind):
    dataset = kind(root, augmenting(), lambda label: (label, torch.rand(()), np.random.rand()))
    assert_close(*map(list, both_paths(dataset)))


def test_only_our_datasets_turn_photographs_upright(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "phone.jpg").write_bytes(encoded(picture(30, 20), exif=exif_of(6)))
    for dataset, shape in [
        (ImageFolder(tmp_path, v1.ToTensor()), (30, 20)),
        (ImageFolder(tmp_path, v1.ToTensor(), exif=False), (20, 30)),
        (torchvision.datasets.ImageFolder(tmp_path, v1.ToTensor()), (20, 30)),
    ]:
        ((images, _),) = Loader(dataset, 1, fast=True)
        assert torch.equal(images[0], dataset[0][0])
        assert images.shape[2:] == shape


def test_torchvisions_folder_keeps_pillows_pixel_limit(root, monkeypatch):
    loader = Loader(torchvision.datasets.ImageFolder(root, augmenting()), 1, mode="val", fast=True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(Image.DecompressionBombError):
        next(iter(loader))


def test_outputs_whose_size_follows_the_image(root, tmp_path):
    transform = v1.Compose([v1.Resize(20), v1.ToTensor()])
    assert_close(*map(list, both_paths(ImageFolder(root, transform), 1)))
    alike = ImageFolder(make_folder(tmp_path, size=(33, 25)), transform)
    assert_close(*map(list, both_paths(alike, 2)))
    for loader in both_paths(ImageFolder(root, transform)):
        with pytest.raises(RuntimeError, match="equal size"):
            list(loader)


def test_v2_on_pairs(tmp_path):
    make_folder(tmp_path / "blur")
    make_folder(tmp_path / "sharp")
    picture(40, 70, seed=99).save(tmp_path / "sharp" / "a" / "00.jpg")
    steps = [v2.RandomResizedCrop(16), v2.RandomVerticalFlip(), v2.ToImage()]
    dataset = PairedFolder(tmp_path, transform=v2.Compose(steps))
    assert_close(*map(list, both_paths(dataset)), grey_level=1)
    picture(41, 70).save(tmp_path / "sharp" / "a" / "00.jpg")
    with pytest.raises(OSError, match="differ in size"):
        list(Loader(dataset, 4, fast=True))


@pytest.mark.parametrize("preset", ["imagenet", "cifar10"])
def test_the_paws_recipe(root, preset):
    def loaders(fast):
        options = {"labelled": 0.5, "classes_per_batch": 2, "small_views": 2, "preset": preset}
        made = semi_supervised_loaders(ImageFolder(root), 4, 2, fast=fast, num_workers=0, **options)
        return [list(made[0]), list(made[2])]

    assert_close(loaders(True), loaders(False), COLOUR, 1 / 255 / 0.2)


def test_the_deblur_recipe(tmp_path):
    for mode in ("train", "test"):
        for side in ("blur_gamma", "sharp"):
            make_folder(tmp_path / "GOPRO_Large" / mode / "scene" / side, 4)
    args = SimpleNamespace(
        **dict.fromkeys(["do_train", "do_test", "demo", "augment", "gaussian_pyramid"], True),
        **dict.fromkeys(["data_train", "data_val", "data_test"], "GOPRO_Large"),
        do_validate=False,
        data_root=tmp_path,
        demo_input_dir=tmp_path / "GOPRO_Large" / "test" / "scene" / "sharp",
        patch_size=32,
        batch_size=2,
        num_workers=0,
    )
    ours, theirs = (
        hvd_data.Data(args, builtin=True, fast=fast).get_loader() for fast in (True, False)
    )
    for mode in ("train", "test", "demo"):
        assert_close(list(ours[mode]), list(theirs[mode]), (1e-3, 1e-3), 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("transform", "limits", "grey_level"),
    [
        (augmenting(size=224), GEOMETRY, 1 / 255),
        (smit_transform(128, crop=True, flip=True), GEOMETRY, 2 / 255),
        (v2.Compose([v2.ToImage(), v2.Resize(72, 3), v2.CenterCrop(64)]), GEOMETRY, 1),
        (MultiView(*paws_transforms("imagenet", 1, multi_crop=True)), COLOUR, 1 / 255 / 0.229),
    ],
    ids=["crop", "smit", "evaluation", "paws"],
)
def test_real_files(corpus, tmp_path, transform, limits, grey_level):
    (tmp_path / "formats").symlink_to(corpus / "formats")
    (tmp_path / "photos").mkdir()
    for photo in sorted((corpus / "photos").iterdir())[::5]:
        (tmp_path / "photos" / photo.name).symlink_to(photo)
    ours, theirs = both_paths(
        ImageFolder(tmp_path, transform, bits=16), 16, mode="val", max_errors=1
    )
    assert_close(list(ours), list(theirs), limits, grey_level)
    assert [os.path.basename(error.path) for error in ours.errors] == ["testorig12.jpg"]


@pytest.fixture
def damaged(root, tmp_path):
    dataset = ImageFolder(shutil.copytree(root, tmp_path / "copy"), augmenting())
    for index in (0, 2):  # a JPEG and a PNG
        os.truncate(dataset.sample_path(index), os.path.getsize(dataset.sample_path(index)) - 60)
    for index in (5, 7):
        os.remove(dataset.sample_path(index))
    os.mkfifo(dataset.sample_path(7))
    return dataset


@pytest.mark.filterwarnings("ignore:Sample")
@pytest.mark.parametrize(
    "options", [{}, {"mode": "val"}, {"mode": "val", "batch_size": 1}], ids=str
)
def test_bad_files_are_treated_as_on_the_general_path(damaged, options):
    ours, theirs = both_paths(damaged, max_errors=4, **options)
    for _ in range(2):
        assert_close(list(ours), list(theirs))
        assert list(ours.errors) == list(theirs.errors)
        assert {error.index for error in ours.errors} == {0, 2, 5, 7}


def test_the_first_bad_file_raises_the_general_paths_error(damaged):
    raised = []
    for loader in both_paths(damaged):
        with pytest.raises(OSError, match="could not be read") as caught:
            list(loader)
        raised.append((caught.type, str(caught.value)))
    assert raised[0] == raised[1]


def test_resuming_at_every_step(root):
    dataset = ImageFolder(root, augmenting())
    loader = Loader(dataset, 3, fast=True)
    batches, states = zip(
        *((batch, loader.state_dict()) for batch in loader.stream(9)), strict=True
    )
    for step, state in enumerate(states[:-1]):
        loader.load_state_dict(state)  # whatever it had read ahead is now wrong
        assert_close(list(loader.stream(8 - step)), list(batches[step + 1 :]), (0, 0))


@pytest.mark.usefixtures("quick_disk")
def test_work_on_the_next_epoch_starts_early_and_is_used(tmp_path, monkeypatch):
    dataset = ImageFolder(make_folder(tmp_path, 8, suffixes=["bmp"]), augmenting())
    loaded, load = [], dataset.files.load
    monkeypatch.setattr(dataset.files, "load", lambda index: loaded.append(index) or load(index))
    loader = Loader(dataset, 2, num_workers=1, fast=True)
    for _ in range(3):
        list(loader)
    wait_until(lambda: len(loaded) >= 3 * 8 + 4)
    assert len(loaded) == 3 * 8 + 4


def test_early_work_is_dropped_when_files_or_subsets_change(tmp_path):
    subset = Subset(ImageFolder(make_folder(tmp_path), augmenting()), list(range(6)))
    ours, theirs = both_paths(subset, mode="val")
    list(ours)
    settle()
    picture(40, 70, seed=99).save(subset.dataset.sample_path(0))
    assert_close(list(ours), list(theirs))
    subset.indices[0] = 11
    assert_close(list(ours), list(theirs))
