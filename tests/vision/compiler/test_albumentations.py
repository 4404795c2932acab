"""A compiled albumentations pipeline against the pipeline itself."""

import os
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

from hvd_data import ImageList
from hvd_data.transforms import compile
from hvd_data.vision.transforms.albumentations import apply_transform
from tests.native.pictures import picture
from tests.native.support import COLOUR, GEOMETRY, assert_close, both_paths, make_folder, needs_core  # noqa: F401

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its version
A = pytest.importorskip("albumentations")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("albumentations") / "a.jpg"
    picture(150, 110).save(path)
    return path


def ending():
    return [A.Normalize(0, 1, max_pixel_value=1), A.ToTensorV2()]  # floats, in grey levels


@pytest.mark.parametrize(
    ("steps", "limit"),
    [
        ([A.RandomCrop(60, 70), A.HorizontalFlip(), A.VerticalFlip(), A.Transpose()], 0),
        ([A.RandomRotate90(), A.CenterCrop(130, 90, pad_if_needed=True), A.Normalize()], 0),
        ([A.RandomResizedCrop((70, 90), interpolation=0), A.Normalize(p=0.5), A.ToTensorV2()], 0),
        (
            [
                A.OneOf([A.Blur(), A.CLAHE()]),
                A.HorizontalFlip(),
                A.Normalize(normalization="image"),
            ],
            0,
        ),
        ([A.RandomResizedCrop((64, 80)), A.RandomBrightnessContrast(), *ending()], 0.5),
        ([A.RandomResizedCrop((64, 80), interpolation=2), A.HueSaturationValue(), *ending()], 1),
        ([A.RandomResizedCrop((64, 80), area_for_downscale="image"), A.ToTensorV2()], 0.5),
        ([A.SmallestMaxSize([50, 200]), A.LongestMaxSize(47, interpolation=3)], 0.5),
        ([A.Resize(300, 40, interpolation=2), A.Resize(33, 33, interpolation=4)], 0.5),
    ],
)
def test_it_gives_the_pipelines_pictures_masks_boxes_and_draws(path, steps, limit):
    pipeline = A.Compose(steps, bbox_params=A.BboxParams("coco", ["names"]), p=0.9)
    fast, image = compile(pipeline), np.array(Image.open(path))
    others = {
        "mask": image[..., 0] // 50,
        "bboxes": [[5, 5, 90, 70], [1, 1, 4, 4]],
        "names": [7, 8],
    }
    for seed in range(12):
        results = []
        for call, given in ((fast, path), (pipeline, image)):
            pipeline.set_random_seed(seed)
            results.append({**call(image=given, **others), "next": pipeline.py_random.random()})
        ours, theirs = (result.pop("image") for result in results)
        np.testing.assert_equal(*({k: np.asarray(v) for k, v in one.items()} for one in results))
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        assert np.abs(np.asarray(ours) * 1.0 - np.asarray(theirs)).mean() <= limit
        assert isinstance(ours, torch.Tensor) or ours.flags.c_contiguous


@pytest.mark.parametrize(
    ("steps", "limits"),
    [
        (
            [A.RandomCrop(40, 40, pad_if_needed=True), A.HorizontalFlip(), A.RandomRotate90()],
            (0, 0),
        ),
        ([A.CenterCrop(37, 37), A.Transpose(p=0), A.RandomBrightnessContrast(p=0.7)], (0, 0)),
        ([A.RandomResizedCrop((30, 40), (0.9, 1), (1, 1.1), interpolation=0)], (0, 0)),
        ([A.RandomResizedCrop((30, 40)), A.VerticalFlip(), A.HueSaturationValue()], COLOUR),
        ([A.SmallestMaxSize([33, 70]), A.RandomCrop(33, 33), A.ColorJitter(p=0.9)], COLOUR),
        ([A.LongestMaxSize(50), A.Resize(20, 30, interpolation=2)], GEOMETRY),
    ],
)
def test_a_dataset_with_a_whole_pipeline_takes_the_fast_path(tmp_path, steps, limits):
    pipeline = A.Compose([*steps, *ending()])
    paths = sorted(make_folder(tmp_path).glob("*/*")) * 4
    dataset = ImageList(paths, range(48), pipeline, lambda label: random.random())
    ours, theirs = both_paths(dataset)
    assert_close(list(ours), list(theirs), limits, grey_level=1)


def test_the_usual_steps_need_neither_opencv_nor_pillow(path, monkeypatch):
    fast = compile(A.Compose([A.RandomResizedCrop((24, 24)), A.HorizontalFlip(1), *ending()]))
    monkeypatch.setattr("cv2.resize", None)
    monkeypatch.setattr(Image, "open", None)
    assert fast(path).shape == (3, 24, 24)
    assert "runs decoding, RandomResizedCrop, HorizontalFlip, Normalize" in fast.explain()


@pytest.mark.parametrize("own_format", ["pascal_voc", "coco", "yolo", "albumentations"])
def test_boxes_come_back_in_pixels_with_their_labels(own_format):
    steps = [A.Crop(0, 0, 100, 50), A.HorizontalFlip(1)]
    pipeline = A.Compose(steps, bbox_params=A.BboxParams(own_format, ["names"]))
    rows = [[110.0, 60, 120, 70], [10, 20, 30, 40]]
    for count, expected in ((2, [[70, 20, 90, 40]]), (1, []), (0, [])):
        given = torch.tensor(rows)[:count]
        boxes = tv_tensors.BoundingBoxes(given, format="XYXY", canvas_size=(110, 150))
        target = {"boxes": boxes, "labels": torch.tensor([3, 4])[:count]}
        _, target = apply_transform(pipeline, picture(150, 110), target)
        assert target["boxes"].round().tolist() == expected
        assert target["labels"].tolist() == [4] * len(expected)
        assert target["boxes"].canvas_size == (50, 100)
    with pytest.raises(ValueError, match="bbox_params"):
        apply_transform(A.Compose(steps), picture(150, 110), target)


def test_masks_keep_their_type_and_pairs_get_the_same_draws():
    pipeline, image = A.Compose([A.RandomResizedCrop((9, 9)), A.ToTensorV2()]), picture(40, 30)
    _, mask = apply_transform(pipeline, image, tv_tensors.Mask(torch.full((30, 40), 60_000).int()))
    assert (mask.dtype, mask.unique().tolist()) == (torch.int32, [60_000])
    assert torch.equal(*apply_transform(pipeline, image, image))
