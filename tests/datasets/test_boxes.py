"""Boxes stay on what they frame: a white patch in a black picture."""

import os
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from hvd_data import ImageList, Loader
from tests.native.pictures import exif_of

BOX = [16, 32, 64, 112]


def write(path, size=(203, 149), orientation=1):
    image = Image.new("RGB", size)
    image.paste((255, 255, 255), BOX)
    image.save(path, exif=exif_of(orientation), quality=95)
    return path


def patch_in(image):
    return list(image.convert("L").point(lambda value: 255 * (value > 127)).getbbox())


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("options", [{}, {"reduce_to": 30}, {"exif": False}])
def test_they_follow_exif_and_reducing(tmp_path, suffix, options):
    paths = [write(tmp_path / f"{n}.{suffix}", orientation=n) for n in range(1, 9)]
    dataset = pickle.loads(pickle.dumps(ImageList(paths, boxes=[[BOX]] * 8, **options)))
    for image, target in (dataset[n] for n in range(8)):
        assert target["boxes"].tolist() == [patch_in(image)]
        assert target["boxes"].canvas_size == image.size[::-1]


def albumentations_pipeline():
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    A = pytest.importorskip("albumentations")
    steps = [A.HorizontalFlip(), A.SmallestMaxSize([90, 120]), A.ToTensorV2()]
    return A.Compose(steps, bbox_params=A.BboxParams("coco"))


def v2_pipeline():
    return v2.Compose([v2.RandomHorizontalFlip(), v2.RandomShortestSize([90, 120]), v2.ToImage()])


@pytest.mark.parametrize("pipeline", [v2_pipeline, albumentations_pipeline])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_has_lists_of_pictures_targets_and_fields(tmp_path, pipeline, workers):
    paths = [write(tmp_path / f"{n}.jpg", (150 + 20 * n, 149), 1 + n) for n in range(4)]
    masks = [tmp_path / f"{n}.png" for n in range(4)]
    for number, (path, mask) in enumerate(zip(paths, masks, strict=True)):
        Image.open(path).convert("L").point(lambda v: v > 127).save(mask, exif=exif_of(1 + number))
    boxes, labels = [[BOX], [], [BOX, BOX], BOX], [[7], [], [1, 2], 3]
    dataset = ImageList(paths, labels, pipeline(), boxes=boxes, masks=masks, fields=[list("abcd")])
    ((images, targets, names),) = Loader(dataset, 4, shuffle=False, num_workers=workers)
    assert names == list("abcd")
    assert [target["labels"].tolist() for target in targets] == [[7], [], [1, 2], [3]]
    for image, target in zip(images, targets, strict=True):
        for picture in (image, 255 * target["masks"]):
            patch = torch.tensor(patch_in(v2.functional.to_pil_image(picture)))
            assert ((target["boxes"] - patch).abs() <= 1.5).all()
    assert len(next(iter(DataLoader(dataset, 4)))[1]) == 4


@pytest.mark.parametrize(
    ("boxes", "targets", "message"),
    [
        ([[[50, 50, 20, 20]]], None, "width and a height"),
        ([[[0.1, 0.1, 0.5, 0.5]]], None, "takes pixels"),
        (["[1, 2, 3, 4]"], None, r"boxes\[0\] is"),
        ([[[1, 2, np.nan, 4]]], None, r"boxes\[0\] is"),
        ([[BOX], [BOX]], None, "2 entries"),
        ([[BOX]], [[1, 2]], "each of that image's 1 boxes"),
        ([[[0, 0, 900, 900]]], None, "outside the picture"),
    ],
)
def test_what_cannot_be_boxes_of_the_picture_is_refused(tmp_path, boxes, targets, message):
    with pytest.raises((ValueError, OSError), match=message):
        ImageList([write(tmp_path / "a.jpg")], targets, boxes=boxes)[0]
