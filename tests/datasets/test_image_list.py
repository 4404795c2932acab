"""ImageList, on both paths."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps
from torch.utils.data import ConcatDataset
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from hvd_data import ImageList, Loader
from tests.native.pictures import encoded, exif_of, picture
from tests.native.support import (  # noqa: F401
    COLOUR,
    assert_close,
    augmenting,
    both_paths,
    make_folder,
    needs_core,
    settle,
)

HEAD = "General path with a native head"
AS_TENSORS = [v2.ToImage(), v2.ToDtype({tv_tensors.Mask: torch.int64, "others": None})]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_folder(tmp_path_factory.mktemp("list"))


@pytest.fixture(scope="module")
def paths(root):
    return sorted(root.glob("*/*"))


def test_a_filtered_dataframe_is_read_by_position(root, paths):
    names = [str(path.relative_to(root)) for path in paths]
    frame = pd.DataFrame({"file": names, "label": range(10, 130, 10), "age": np.arange(12) / 2})
    frame = frame.assign(note=frame.file.astype("category"))[::-1].query("label != 120")
    fields = [frame.age, frame.note, frame[["age", "age"]].astype("float32")]
    dataset = ImageList(frame.file, frame.label, fields=fields, root=root)
    image, label, age, note, pair = dataset[0]
    assert image.tobytes() == Image.open(paths[10]).convert("RGB").tobytes()
    assert (label, age, note, pair.tolist()) == (110, 5, names[10], [5, 5])
    assert dataset.targets[:2] == [110, 100]
    dataset.transform = augmenting()
    assert_close(*map(list, both_paths(dataset, weights="balanced")))


@pytest.mark.parametrize("cache", [None, "1MB"])
@pytest.mark.parametrize("wrap", [bytes, lambda data: {"bytes": data, "path": None}])
def test_bytes_give_what_their_files_give(paths, wrap, cache):
    contents = [wrap(path.read_bytes()) for path in paths]
    ours, general = both_paths(ImageList(contents, transform=augmenting(), cache=cache))
    files = Loader(ImageList(paths, transform=augmenting()), 4, fast=False, num_workers=0)
    for _ in range(2):
        expected = list(files)
        assert_close(list(ours), expected)
        assert_close(list(general), expected)
    assert cache is None or ours.dataset.files.cache.used_bytes > 0


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda x: x,
        lambda x: x[:, ::2],
        lambda x: x[..., 0],
        lambda x: torch.tensor(x).movedim(3, 1),
    ],
    ids=["dense", "strided", "grey", "tensor"],
)
def test_arrays(lay_out):
    pictures = lay_out(np.stack([picture(20, 30, seed) for seed in range(6)]))
    transform = v1.Compose([v1.RandomCrop(12, 2), v1.ToTensor()])
    dataset = ImageList(pictures, list("abcdef"), transform, lambda name: (name, torch.rand(())))
    assert_close(*map(list, both_paths(dataset)), (0, 0))
    first = np.asarray(ImageList(pictures)[0][0])
    assert first[0, 0, 0] == np.asarray(picture(20, 30, 0))[0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": [1, 2]}, "targets has 2 entries and images has 3, so row 2"),
        ({"masks": ["m.png"] * 4}, "masks has 4 entries.*row 3"),
        ({"fields": [[1, 2, 3], [1]]}, r"fields\[1\] has 1 entries"),
        ({"fields": [1, 2, 3]}, r"fields\[0\]=1 is no column"),
        ({"fields": pd.Series([1, 2, 3])}, "a list of columns"),
        ({"images": ["a.png", float("nan")]}, "nan in row 1.*dropna"),
        ({"images": [b"a", "b.png"]}, "'b.png' in row 1"),
        ({"images": "data/train"}, "is no column"),
        ({"images": []}, "empty"),
        ({"images": np.zeros((2, 5, 5, 3))}, "float64.*give uint8"),
        ({"targets": v1.ToTensor()}, "transform="),
        ({"targets": [1] * 3, "masks": ["m.png"] * 3}, "fields="),
        ({"masks": ["m.png"] * 3, "transform": augmenting()}, "transforms.v2"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ImageList(**{"images": ["a.png"] * 3, **arguments})


@pytest.mark.parametrize(
    "targets", [[1, None], pd.Series([1, None]), pd.array([1, None]), torch.tensor([1, torch.nan])]
)
def test_a_missing_target_is_refused_or_filled_in(targets):
    with pytest.raises(ValueError, match=r"targets is missing in row 1.*missing="):
        ImageList(["a.png"] * 2, targets)
    assert list(ImageList(["a.png"] * 2, targets, missing=-1).targets) == [1, -1]


def test_text_comes_back_as_it_was():
    texts = ["", "é猫😀", "\udc80\0", "a cat"]
    dataset = ImageList(np.zeros((4, 1, 1), np.uint8), texts)
    assert [text for _, text in dataset] == dataset.targets == texts


def test_bytes_that_are_no_picture_name_their_row():
    for loader in both_paths(ImageList([encoded(picture(9, 9)), b"<html>"], None, augmenting())):
        with pytest.raises(OSError, match=r"row 1.*<html>.*convert it"):
            list(loader)


def numbers(width, height, seed, most):
    coarse = np.random.default_rng(seed).integers(most + 1, size=(height // 3 + 1, width // 3 + 1))
    return coarse.repeat(3, 0).repeat(3, 1)[:height, :width]


def save_mask(path, values, kind):
    if kind in ("deep", "bit"):
        mask = Image.fromarray(values.astype(np.uint16 if kind == "deep" else bool))
    else:
        mask = Image.fromarray(values.astype(np.uint8))
    if kind in ("palette", "small palette"):
        mask.putpalette(np.random.default_rng(0).bytes(3 * (256 if kind == "palette" else 4)))
    (mask.convert("RGB") if kind == "grey as rgb" else mask).save(path)
    return path


def masked(tmp_path, paths, kind, transform, **more):
    most = {"deep": 60000, "bit": 1, "small palette": 3}.get(kind, 255)
    stored = [numbers(*Image.open(path).size, seed, most) for seed, path in enumerate(paths)]
    masks = [save_mask(tmp_path / f"{n}.png", values, kind) for n, values in enumerate(stored)]
    settle()
    return ImageList(paths, transform=transform, masks=masks, **more), stored


def assert_same_masks(ours, theirs):
    """`assert_close` holds all but images to exact equality."""
    assert_close(list(ours), list(theirs), COLOUR, grey_level=1)


@pytest.mark.parametrize("kind", ["grey", "palette", "small palette", "deep", "bit", "grey as rgb"])
def test_masks_keep_their_numbers(tmp_path, paths, kind):
    dataset, stored = masked(tmp_path, paths[:4], kind, None, fields=[range(4)], cache="1MB")
    for index, values in enumerate(stored):
        assert type(dataset[index][1]) is tv_tensors.Mask
        assert np.array_equal(dataset[index][1], values)
    steps = [v2.RandomResizedCrop(33), v2.RandomHorizontalFlip(), v2.ColorJitter(0.5, 0.5)]
    dataset.transform = v2.Compose(
        [*steps, v2.Pad(2, {tv_tensors.Mask: 255, "others": 9}), v2.ToImage()]
    )
    ours, theirs = both_paths(dataset)
    for _ in range(2):
        assert_same_masks(ours, theirs)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomResize(30, 90), v2.RandomCrop(50, pad_if_needed=True, fill=7), *AS_TENSORS],
        [v2.ToImage(), v2.Resize((47, 31)), v2.RandomPhotometricDistort(), v2.ToPureTensor()],
        [v2.Resize((47, 31), InterpolationMode.NEAREST_EXACT), v2.GaussianBlur(3), *AS_TENSORS],
        [
            v2.RandomApply([v2.RandomVerticalFlip(), v2.RandomInvert()]),
            v2.CenterCrop(60),
            v2.ToImage(),
        ],
    ],
)
def test_masks_are_exact_on_the_fast_path(tmp_path, paths, steps):
    assert_same_masks(*both_paths(masked(tmp_path, paths, "palette", v2.Compose(steps))[0]))


def test_a_rotation_or_a_target_transform_leaves_the_rest_native(tmp_path, paths):
    steps = [v2.RandomResizedCrop(33), v2.RandomRotation(30), v2.ColorJitter(0.5), *AS_TENSORS]
    dataset, _ = masked(tmp_path, paths, "palette", v2.Compose(steps))
    assert_same_masks(*both_paths(dataset, path=HEAD, num_workers=0))
    del dataset.transform.transforms[1]
    dataset.target_transform = lambda mask: mask - 1
    ours, theirs = both_paths(dataset, path=HEAD, num_workers=0, seed=1)
    assert "Python runs the target_transform" in ours.explain()
    assert_same_masks(ours, theirs)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mask_is", ["as stored", "tagged", "upright"])
def test_a_mask_stays_over_its_picture(tmp_path, orientation, mask_is):
    stored = Image.fromarray(numbers(48, 24, 0, 1).astype(np.uint8) * 255)
    stored.save(tmp_path / "a.jpg", quality=100, exif=exif_of(orientation))
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).point(
        lambda v: 255 * (v > 127)
    )
    tag = {"exif": exif_of(orientation)} if mask_is == "tagged" else {}
    (upright if mask_is == "upright" else stored).save(tmp_path / "a.png", **tag)
    settle()
    options = {"masks": ["a.png"], "root": tmp_path, "cache": "1MB"}
    if mask_is != "tagged" and orientation in (2, 3, 4):
        with pytest.raises(OSError, match=r"a\.png has no EXIF orientation.*untagged="):
            ImageList(["a.jpg"], **options)[0]
        options["untagged"] = mask_is.removeprefix("as ")
    dataset = ImageList(["a.jpg"], None, v2.ToImage(), **options)
    for loader in both_paths(dataset, mode="val") * 2:
        ((images, masks),) = loader
        assert np.array_equal(masks[0], upright)
        assert torch.equal(images[0, 0] > 127, masks[0] > 0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda size: Image.new("L", (5, 6)), r"row 2.*2\.png is 5 x 6; resize the mask"),
        (lambda size: picture(*size), r"2\.png.*RGB colours.*mask_colours="),
        (lambda size: Image.new("I;16", size, 300), r"row 2.*above 255"),
    ],
)
def test_bad_masks(tmp_path, paths, spoil, message):
    dataset, _ = masked(tmp_path, paths[:4], "grey", v2.Compose([v2.CenterCrop(9), v2.ToImage()]))
    spoil(Image.open(paths[2]).size).save(tmp_path / "2.png")
    for loader in both_paths(dataset):
        with pytest.raises(OSError, match=message):
            list(loader)


def test_concatenated_masks_of_two_depths_are_refused_until_they_have_one(tmp_path, paths):
    def joined(**more):
        kinds = ("grey", "deep")
        return ConcatDataset([masked(tmp_path, paths[:1], kind, None, **more)[0] for kind in kinds])

    with pytest.raises(ValueError, match=r"masks of 8 bits and others of 16.*mask_dtype="):
        Loader(joined())
    assert {mask.dtype for _, mask in Loader(joined(mask_dtype=torch.int32)).dataset} == {
        torch.int32
    }


def test_a_state_tells_arrays_of_one_shape_apart():
    pictures = np.random.default_rng(0).integers(256, size=(200, 4, 5, 3), dtype=np.uint8)
    state = Loader(ImageList(pictures[:100]), 4).state_dict()
    Loader(ImageList(torch.tensor(pictures[:100]).movedim(3, 1)), 4).load_state_dict(state)
    with pytest.raises(ValueError, match="another dataset"):
        Loader(ImageList(pictures[100:]), 4).load_state_dict(state)


def test_transforms_that_would_spoil_a_mask_are_refused(tmp_path, paths):
    dataset, _ = masked(tmp_path, paths[:1], "grey", None)
    with pytest.raises(TypeError, match=r"transform\(image, mask\)"):
        dataset.transform = v1.Compose([v1.ToTensor()])
    with pytest.raises(TypeError, match="would blend"):
        dataset.target_transform = v1.Compose([v1.Resize(8)])
    dataset.target_transform = v1.Resize(8, InterpolationMode.NEAREST)
