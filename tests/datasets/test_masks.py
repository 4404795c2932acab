"""Masks whose numbers or partners are in doubt."""

import pickle

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import v2

from hvd_data import ImageList, Loader
from tests.datasets.making import write_images

SHAPE = np.kron(np.eye(2, dtype=np.uint8), np.ones((8, 8), np.uint8))


def reversed_palette(mask):
    indexed = Image.fromarray((np.asarray(mask) == 0).astype(np.uint8))
    indexed.putpalette([255] * 3 + [0] * 765)
    return indexed


def listed(root, masks, suffix="png", **options):
    write_images(root, ["a.png"], size=(16, 16))
    names = [f"{row}.{suffix}" for row in range(len(masks))]
    for name, mask in zip(names, masks, strict=True):
        mask.save(root / name)
    return ImageList(["a.png"] * len(masks), None, v2.ToImage(), masks=names, root=root, **options)


def masks_of(dataset, fast=None):
    return next(iter(Loader(dataset, len(dataset), mode="val", fast=fast, num_workers=0)))[1]


@pytest.mark.parametrize("fast", [False, None])
@pytest.mark.parametrize("row", [1, 19])  # the last is among those that are sampled at once
@pytest.mark.parametrize("resave", [reversed_palette, lambda mask: mask.convert("1")])
def test_masks_that_look_alike_have_the_same_numbers_or_are_refused(tmp_path, resave, row, fast):
    masks = [Image.fromarray(SHAPE * 255)] * 20
    masks[row] = resave(masks[row])
    with pytest.raises(OSError, match=rf"{row}\.png \((a palette|1 bit)\).*mask_colours="):
        masks_of(listed(tmp_path, masks), fast)
    cured = listed(tmp_path, masks, mask_colours=["black", "white"])
    assert np.array_equal(masks_of(pickle.loads(pickle.dumps(cured)), fast), [SHAPE] * 20)


def test_a_mask_of_8_bits_among_those_of_1_is_refused_on_the_fast_path(tmp_path):
    masks = [Image.fromarray(SHAPE.astype(bool))] * 20
    masks[1] = Image.fromarray(SHAPE * 255)
    with pytest.raises(OSError, match=r"1\.png \(8 bits\)"):
        masks_of(listed(tmp_path, masks))


def test_greys_and_a_palette_with_the_same_numbers_agree(tmp_path):
    """As Pascal VOC's masks and those of its extension do."""
    coloured = Image.fromarray(SHAPE)
    coloured.putpalette([0, 0, 0, 128, 0, 0])
    assert np.array_equal(
        masks_of(listed(tmp_path, [Image.fromarray(SHAPE), coloured])), [SHAPE] * 2
    )


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_a_colour_table_gives_the_numbers(tmp_path, suffix):
    mask = Image.fromarray(np.array([(0, 0, 200), (250, 200, 0)], np.uint8)[SHAPE])
    with pytest.raises(OSError, match="mask_colours="):
        listed(tmp_path, [mask], suffix)[0]
    colours = {(0, 0, 200): 7, "#fac800": 300}
    assert np.array_equal(
        masks_of(listed(tmp_path, [mask], suffix, mask_colours=colours))[0],
        np.array([7, 300])[SHAPE],
    )
    message = r"colour \(250, 200, 0\)" if suffix == "png" else "as close as"
    with pytest.raises(OSError, match=message):
        listed(tmp_path, [mask], suffix, mask_colours=[(0, 0, 200), (0, 0, 201)])[0]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.png", "masks/{}_mask.png"),
        ("a/city_{}_leftImg8bit.png", "b/city_{}-gtFine.png"),
        ("case{}/image.png", "case{}/mask.png"),
        ("s{}/img/{}.jpg", "s{}/mask/{}.png"),
    ],
)
def test_masks_out_of_step_are_refused(tmp_path, image, mask):
    images, masks = ([form.format(n, n) for n in range(1, 13)] for form in (image, mask))
    assert len(ImageList(images, masks=masks, root=tmp_path)) == 12
    masks[0], masks[9] = masks[9], masks[0]
    with pytest.raises(ValueError, match=r"in row 0.*matching name.*check_order=False"):
        ImageList(images, masks=masks, root=tmp_path)
    assert len(ImageList(images, masks=masks, root=tmp_path, check_order=False)) == 12
