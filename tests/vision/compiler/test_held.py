"""A dataset's own code runs natively, unchanged, and gives what `fast=False` gives."""

import copy
import functools
import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data import Loader
from hvd_data.vision.compiler.deferred.picture import IS_POSSIBLE
from hvd_data.vision.compiler.held import transforms_in
from tests.native.support import (  # noqa: F401
    COLOUR,
    assert_close,
    augmenting,
    make_folder,
    needs_core,
)

IN_A_GLOBAL = augmenting()


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    root = make_folder(tmp_path_factory.mktemp("held"), 8, (150, 120), ("jpg", "png"))
    return sorted(root.glob("*/*"))


class Own:
    def __init__(self, paths, work, mode="RGB"):
        self.paths, self.work, self.mode = paths, work, mode

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with open(self.paths[index], "rb") as file:
            image = Image.open(file).convert(self.mode)
        return self.work(image), random.random(), np.random.rand(), torch.rand(1)


def blurred(image):
    return ImageOps.solarize(image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2))))


class Views:
    def __init__(self):
        colours = v1.RandomApply([v1.ColorJitter(0.4, 0.4), blurred], 0.8)
        self.views = {"all": [augmenting(colours, size=40), augmenting(blurred, size=16)]}

    def __call__(self, image):
        return [view(image) for view in self.views["all"] * 2]


def through_a_global(image):
    return IN_A_GLOBAL(image)


def through_a_closure():
    steps = [v1.RandomResizedCrop(20), v1.ToTensor()]
    return lambda image: functools.reduce(lambda result, step: step(result), steps, image)


def with_boxes(transform, image):
    boxes = tv_tensors.BoundingBoxes([[9, 9, 70, 60]], format="XYXY", canvas_size=(120, 150))
    image, target = transform(image, {"boxes": boxes})
    return image, target["boxes"].data


def both(dataset, workers=0):
    return [
        list(Loader(dataset, 4, num_workers=workers, fast=fast, seed=1)) for fast in (None, False)
    ]


DETECTION = v2.Compose(
    [
        *(v2.RandomShortestSize([40, 50, 60], 70), v2.RandomHorizontalFlip(), v2.CenterCrop(40)),
        *(v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.ToPureTensor()),
    ]
)


@pytest.mark.parametrize(
    "work",
    [
        augmenting(),
        Views(),
        through_a_global,
        through_a_closure(),
        functools.partial(with_boxes, DETECTION),
    ],
)
@pytest.mark.skipif(not IS_POSSIBLE, reason="deferring needs Pillow 11")
def test_transforms_run_compiled_wherever_they_are_held(paths, work, monkeypatch):
    dataset = Own(paths, work)
    ours, theirs = (Loader(dataset, 4, num_workers=0, seed=1, fast=fast) for fast in (None, False))
    assert_close(list(ours), list(theirs), COLOUR)
    expected, heights, real = list(theirs), set(), Image.Image.tobytes
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    monkeypatch.setattr(Image.Image, "resize", None)
    monkeypatch.setattr(
        Image.Image, "tobytes", lambda im, *a: heights.add(im.height) or real(im, *a)
    )
    assert_close(list(ours), expected, COLOUR)
    assert heights == {1}  # the conversions were tried on a row of all bytes, and on no sample


def test_in_workers(paths):
    assert_close(*both(Own(paths, Views()), workers=2), COLOUR)


@pytest.mark.parametrize("mode", ["L", "P"])
def test_masks_are_exact(paths, mode):
    steps = [v1.RandomResizedCrop(50), v1.RandomRotation(30), v1.Resize(33), v1.PILToTensor()]
    assert_close(*both(Own(paths, v1.Compose(steps), mode)), (0, 0))


def test_the_users_objects_are_their_own_inside_and_after(paths):
    transform, kept = augmenting(), []

    def work(image):
        assert isinstance(transform, v1.Compose)
        assert transform.__class__ is v1.Compose
        kept.extend([image, copy.deepcopy(transform), pickle.loads(pickle.dumps(transform))])
        return transform(image)

    next(iter(Loader(Own(paths, work), 2, shuffle=False, num_workers=0)))
    assert [type(one) is v1.Compose for one in (transform, *kept[1:3])] == [True] * 3
    assert type(kept[0]) is Image.Image
    assert kept[0].tobytes() == Image.open(paths[0]).tobytes()


def test_settings_that_change_for_each_sample_are_followed(paths):
    transform = augmenting(v1.Resize((9, 9)))

    def work(image):
        transform.transforms[0].size = (random.randint(8, 40),) * 2
        return transform(image)

    assert_close(*both(Own(paths * 3, work)))


def test_a_damaged_file_raises_where_the_script_expects_it(paths, tmp_path):
    (cut := tmp_path / "cut.jpg").write_bytes(paths[0].read_bytes()[:-300])

    class Careful(Own):
        def __getitem__(self, index):
            try:
                image = Image.open(self.paths[index]).convert("RGB")
            except OSError:
                return self[0]
            return self.work(image)

    assert_close(*both(Careful([paths[1], cut] * 2, augmenting())))


def test_the_search_runs_no_user_code_and_passes_over_samples():
    class Touchy:
        transform = property(lambda self: pytest.fail("a property ran"))

        def __getattr__(self, name):
            pytest.fail(f"{name} was asked for")

    transform = augmenting()
    holder = SimpleNamespace(rows=[[n] for n in range(50_000)], odd=Touchy(), deep=[{1: transform}])
    assert transforms_in(holder) == [transform, *transform.transforms]
