"""Which path a loader takes, and what it says about it."""

import functools
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils.data import Subset, default_collate, get_worker_info
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data import ImageFolder, Loader
from hvd_data.transforms import MultiView
from tests.native.support import assert_close, augmenting, both_paths, make_folder, needs_core  # noqa: F401

HEAD = "General path with a native head"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("routing"))


class OwnFolder(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)


class OwnCrop(v1.CenterCrop):
    pass


def hooked():
    crop = v1.CenterCrop(9)
    crop.register_forward_hook(lambda module, inputs, output: output)
    return crop


def identity(image):
    return image


@pytest.mark.parametrize(
    ("transform", "reason"),
    [
        (None, "no transform"),
        (identity, "identity is not recognised"),
        (OwnCrop(9), "OwnCrop is not recognised"),
        (hooked(), "hooks"),
        (v1.RandomCrop(9, padding=-1), "a size of -1"),
        (v2.RandomCrop(9, padding=1, fill=300), "fill=300"),
        (v1.RandomApply([v1.RandomPerspective()]), "RandomPerspective inside"),
        (v1.Normalize(0.5, 0.5), "this input"),
        (MultiView(identity, identity), "in view 0"),
    ],
)
def test_an_unknown_transform_is_named(root, transform, reason):
    dataset = ImageFolder(root, transform)
    assert Loader(dataset, 2).explain().startswith("General path")
    assert reason in Loader(dataset, 2).explain()
    with pytest.raises(ValueError, match=f"fast=True.*{reason}"):
        Loader(dataset, 2, fast=True)


def test_an_unknown_dataset_is_named(root):
    own_loader = torchvision.datasets.ImageFolder(root, augmenting(), loader=Image.open)
    assert "a loader of its own" in Loader(own_loader, 2).explain()
    assert "OwnFolder" in Loader(Subset(OwnFolder(root, augmenting()), [0]), 2).explain()
    assert "fast=False" in Loader(ImageFolder(root, augmenting()), 2, fast=False).explain()


def test_a_torchvision_that_draws_differently_gets_the_general_path(root, monkeypatch):
    original = v1.RandomResizedCrop.get_params

    def one_more_draw(*arguments):
        torch.rand(1)
        return original(*arguments)

    def one_pixel_off(*arguments):
        top, left, height, width = original(*arguments)
        return top + 1, left + 1, height, width

    for changed, reason in (
        (one_more_draw, "other random numbers"),
        (one_pixel_off, "other pixels"),
    ):
        monkeypatch.setattr(v1.RandomResizedCrop, "get_params", staticmethod(changed))
        assert reason in Loader(ImageFolder(root, augmenting()), 2).explain()


@pytest.mark.parametrize(
    ("kind", "owner", "name"),
    [
        (ImageFolder, ImageFolder, "__getitem__"),
        (ImageFolder, v1.RandomHorizontalFlip, "forward"),
        (ImageFolder, v1.ToTensor, "__call__"),
        (torchvision.datasets.ImageFolder, torchvision.datasets.ImageFolder, "__getitem__"),
        (torchvision.datasets.ImageFolder, torchvision.datasets.folder, "pil_loader"),
    ],
)
def test_patched_code_is_run(root, monkeypatch, kind, owner, name):
    loader = Loader(kind(root, augmenting()), 4, num_workers=0)
    original, calls = getattr(owner, name), []
    patch = functools.wraps(original)(lambda *arguments: calls.append(1) or original(*arguments))
    monkeypatch.setattr(owner, name, patch)
    list(loader)
    assert len(calls) == 12


def test_another_default_dtype_draws_differently(root):
    ours, theirs = both_paths(
        ImageFolder(root, v2.Compose([v2.RandomResizedCrop(9), v2.ToImage()])), num_workers=0
    )
    torch.set_default_dtype(torch.float64)
    try:
        assert_close(list(ours), list(theirs), grey_level=1)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_views_tail_may_reseed(root):
    def reseed(image):
        torch.default_generator.manual_seed(2**40 + 7)
        return image

    dataset = ImageFolder(root, MultiView(augmenting(reseed), augmenting()))
    assert_close(*map(list, both_paths(dataset, path=HEAD, num_workers=0)))


def test_the_loops_generator_is_left_alone(root):
    state = torch.get_rng_state()
    list(Loader(ImageFolder(root, augmenting(), lambda label: torch.rand(())), 4, fast=True))
    assert torch.equal(torch.get_rng_state(), state)


def test_changes_between_passes_are_followed(root):
    dataset = ImageFolder(root, augmenting())
    ours, theirs = both_paths(dataset)
    assert_close(list(ours), list(theirs))
    dataset.transform.transforms[0].size = (10, 14)
    assert_close(list(ours), list(theirs))
    dataset.transform = augmenting(v1.RandomPerspective())
    assert ours.explain().startswith(HEAD)
    assert_close(list(ours), list(theirs))


def say_type_and_draw(image):
    return [type(image).__name__, torch.rand(()), v1.functional.get_image_size(image)]


@pytest.mark.parametrize(
    "conversion", [v2.Identity(), v1.PILToTensor(), v2.ToImage(), v1.ToTensor()], ids=repr
)
def test_the_tail_gets_the_same_type_and_draws(root, conversion):
    head = [v2.RandomResizedCrop(9), v2.ColorJitter(0.3), conversion]
    dataset = ImageFolder(root, v2.Compose([*head, say_type_and_draw]))
    ours, theirs = both_paths(dataset, path=HEAD, num_workers=0)
    for ((kinds, draws, _), _), ((their_kinds, their_draws, _), _) in zip(
        ours, theirs, strict=True
    ):
        assert kinds == their_kinds
        assert torch.equal(draws, their_draws)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_the_head_runs_in_workers(root, context):
    transform = augmenting(v1.RandomPerspective())
    transform.transforms.append(v1.RandomErasing())
    dataset = Subset(ImageFolder(root, transform, cache="1MB"), [7, 1, 2, 3, -1])
    ours, theirs = both_paths(dataset, path=HEAD, num_workers=1, multiprocessing_context=context)
    assert "ToTensor, RandomErasing; Python runs RandomPerspective." in ours.explain()
    assert_close(list(ours), list(theirs))


def test_the_head_decodes_without_pillow(tmp_path, monkeypatch):
    dataset = ImageFolder(make_folder(tmp_path, suffixes=["jpg"]), augmenting(identity))
    monkeypatch.setattr(dataset.files, "load", None)
    assert len(list(Loader(dataset, 4, num_workers=0))) == 3


@pytest.mark.parametrize(
    "middle", [identity, lambda x: x.convert("L"), v1.RandomPerspective(), np.array]
)
def test_a_conversion_in_the_tail_is_exact(root, middle):
    conversion = [v1.ToTensor(), v1.Normalize(0.4, 0.3), v1.RandomErasing(), v1.Normalize(0.1, 2)]
    dataset = ImageFolder(root, v1.Compose([v1.CenterCrop(120), middle, *conversion]))
    assert_close(*map(list, both_paths(dataset, path=HEAD, num_workers=0)), (0, 0))


def draw_a_few(image):
    return image + torch.rand(int(torch.randint(1, 9, ()))).sum()


def draw_many(image):
    return image + torch.randn(image.shape)


def test_each_views_head_goes_on_from_the_last_tails_draws(root, monkeypatch):
    def view(*tail):
        return v1.Compose([augmenting(), *tail])

    whole = v1.Compose([identity, augmenting()])
    views = MultiView(view(draw_a_few), view(), whole, view(draw_many), view(draw_a_few))
    ours, theirs = both_paths(ImageFolder(root, views), path=HEAD, num_workers=0)
    expected, cropped, crop = list(theirs), [], v1.functional.resized_crop
    monkeypatch.setattr(
        v1.functional, "resized_crop", lambda *a, **k: cropped.append(1) or crop(*a, **k)
    )
    assert_close(list(ours), expected)
    assert not cropped


def test_a_collate_fn_gets_the_samples(root):
    dataset = ImageFolder(root, MultiView(augmenting(), augmenting(size=7)))
    ours, theirs = both_paths(
        dataset, path=HEAD, num_workers=0, collate_fn=lambda samples: default_collate(samples[::-1])
    )
    assert "collate_fn" in ours.explain()
    assert_close(list(ours), list(theirs))


@pytest.mark.usefixtures("forked_workers")
def test_a_worker_init_fn_may_change_the_transform(root):
    def shrink(worker_id):
        get_worker_info().dataset.transform = augmenting(size=5)

    loader = Loader(ImageFolder(root, augmenting()), 4, num_workers=1, worker_init_fn=shrink)
    assert {images.shape[-1] for images, _ in loader} == {5}


def test_without_the_core_one_line_says_what_to_install(root):
    script = f"""
import hvd_data, torchvision
from hvd_data.native import core
core.LIBRARY_PATH = core.LIBRARY_PATH.with_name("absent")
for seed in range(2):
    data = hvd_data.ImageFolder({str(root)!r}, torchvision.transforms.ToTensor(), cache="1MB")
    assert len(list(hvd_data.Loader(data, 1, seed=seed, num_workers=0))) == 12
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    (line,) = done.stderr.splitlines()
    assert "install a C++ compiler" in line
