"""Running the core beside its oracle. Import `needs_core` into a module to require the core."""

import time
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from hvd_data import Loader
from hvd_data.native import core
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import FIRST, InFiles, Inputs, decoded
from hvd_data.native.request import Renderer, Rendering, Request
from hvd_data.seeding import set_seeds
from hvd_data.storage.packed import PackedStrings
from hvd_data.vision.decoding.pictures import MAX_PIXELS
from tests.launching import unavailable
from tests.native.pictures import picture

GEOMETRY = (0.5, 1.5)  # grey levels: the mean over all images, and in the worst one
COLOUR = (1.5, 4.0)


@pytest.fixture(autouse=True, scope="module")
def needs_core():
    if core.problem() is not None:
        unavailable(core.problem())


@contextmanager
def vectors_up_to(bits):
    core.library().hvd_limit_vectors(bits)
    try:
        yield
    finally:
        core.library().hvd_limit_vectors(512)


def seed_all(seed):
    set_seeds([seed ^ 1, seed ^ 2, seed])


def in_file(path, exif=True, reduce_to=None):
    files = InFiles(b"", PackedStrings([str(path)]), FIRST)
    return Inputs(files, "apply" if exif else "ignore", MAX_PIXELS, reduce_to=reduce_to)


def render(program, images, seed=0):
    """The result, or a status. The global generators are left as the core left its own.

    Every instruction set must agree, as must seeding in the core and in Python.
    """
    inputs = [one if isinstance(one, Inputs) else decoded(one) for one in images]
    seeds, states = np.array([[seed ^ 1, seed ^ 2, seed]]), GeneratorStates(1, program.draws_from)
    seed_all(seed)
    states.take()
    with vectors_up_to(0):
        portable = Renderer().render(Request(program, None, states), 0, inputs)
    for bits in (256, 512):
        with vectors_up_to(bits):
            result = Renderer().render(Request(program, seeds, states).read_from(inputs), 0)
        if isinstance(result, Rendering):
            assert all(map(torch.equal, result.outputs, portable.outputs))
        else:
            assert result == portable
    if isinstance(result, Rendering):
        states.give()
    return result


def difference(ours, theirs):
    """The mean, in the images' own units."""
    assert type(ours) is type(theirs)
    if isinstance(ours, Image.Image):
        ours, theirs = map(transforms.PILToTensor(), (ours, theirs))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return float((ours.double() - theirs.double()).abs().mean())


def differences(ours, theirs):
    """One for each image of two batches, which must be equal in all else."""
    assert type(ours) is type(theirs)
    if isinstance(ours, list | tuple):
        return [one for pair in zip(ours, theirs, strict=True) for one in differences(*pair)]
    if isinstance(ours, torch.Tensor) and ours.ndim == 4:
        return [difference(*pair) for pair in zip(ours, theirs, strict=True)]
    if isinstance(ours, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    else:
        assert ours == theirs
    return []


def assert_close(ours, theirs, limits=GEOMETRY, grey_level=1 / 255):
    found = np.array(differences(ours, theirs)) / grey_level
    assert found.mean() <= limits[0]
    assert found.max() <= limits[1]


def both_paths(dataset, batch_size=4, *, path="Fast path", **options):
    """A loader that takes `path`, and its twin on the general path."""
    options.setdefault("seed", 0)
    ours = Loader(dataset, batch_size, **{"num_workers": 2, **options})
    assert ours.explain().startswith(path), ours.explain()
    options = {**options, "num_workers": 0, "multiprocessing_context": None}
    return ours, Loader(dataset, batch_size, fast=False, **options)


def make_folder(root, count=12, size=None, suffixes=("jpg", "png", "bmp")):
    """Two classes of pictures, some of which need Pillow."""
    for number in range(count):
        path = root / "ab"[number % 2] / f"{number:02}.{suffixes[number % len(suffixes)]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(*(size or (40 + 3 * number, 70 - 2 * number)), seed=number).save(path)
    settle()
    return root


def settle():
    """A file that changed within the last tick of the clock is neither cached nor read ahead."""
    time.sleep(0.03)


def augmenting(*more, size=24):
    steps = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip(), *more]
    return transforms.Compose([*steps, transforms.ToTensor()])


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
