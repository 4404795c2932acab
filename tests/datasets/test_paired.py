import numpy as np
import pytest
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import v2

from hvd_data import Loader, PairedFolder
from tests.datasets.making import noise, pixels_of, touch, write_images
from tests.native.pictures import exif_of
from tests.native.support import settle


@pytest.mark.parametrize(
    "pairs",
    [
        [("blur/1.png", "sharp/1.png"), ("blur/s/1.png", "sharp/s/1.png")],
        [("a/blur/1.png", "a/sharp/1.png"), ("b/blur/1.png", "b/sharp/1.png")],
        [("blur/1.jpg", "sharp/1.png"), ("blur/2.png", "sharp/2.png")],
        [("blur/1.jpg", "sharp/1.jpg"), ("blur/1.png", "sharp/1.png")],
    ],
)
def test_pairs_are_matched_by_path(tmp_path, pairs):
    write_images(tmp_path, [name for pair in pairs for name in pair])
    touch(tmp_path, ["a/blur/._1.png", "a/blur_gamma/9.png"])
    dataset = PairedFolder(tmp_path, transform=lambda a, b: (np.array(a), np.array(b)))
    assert np.array_equal(list(dataset), [list(map(pixels_of, pair)) for pair in pairs])


def test_equal_counts_do_not_hide_missing_partners(tmp_path):
    touch(tmp_path, ["blur/1.png", "blur/2.png", "sharp/2.png", "sharp/3.png"])
    with pytest.raises(FileNotFoundError, match=r"'blur/1\.png'.*'sharp/3\.png'"):
        PairedFolder(tmp_path)


def test_different_sizes_name_both_files(tmp_path):
    write_images(write_images(tmp_path, ["blur/1.png"]), ["sharp/1.png"], size=(5, 5))
    with pytest.raises(OSError, match=r"blur/1\.png is 12 x 10 and \S*sharp/1\.png is 5 x 5"):
        PairedFolder(tmp_path)[0]


def test_mistakes_are_named(tmp_path):
    write_images(tmp_path, ["blur/1.png", "sharp/1.png"])
    with pytest.raises(FileNotFoundError, match="named 'clean'"):
        PairedFolder(tmp_path, target="clean")
    with pytest.raises(ValueError, match="both 'blur'"):
        PairedFolder(tmp_path, target="blur")
    with pytest.raises(TypeError, match="must return both"):
        PairedFolder(tmp_path, transform=lambda a, b: a)[0]


def test_real_gopro_pairs(corpus):
    dataset = PairedFolder(corpus / "pairs/GOPRO_Large/train", input="blur_gamma")
    differences = [np.abs(np.asarray(a, float) - b).mean() for a, b in dataset]
    assert [0 < difference < 30 for difference in differences] == [True, True]


@pytest.mark.parametrize("transform", [transforms.Compose([]), transforms.RandomCrop(4)])
def test_a_transform_of_one_image_is_refused_at_once(tmp_path, transform):
    touch(tmp_path, ["blur/1.png", "sharp/1.png"])
    with pytest.raises(TypeError, match=r"transform\(input, target\).*v2"):
        PairedFolder(tmp_path, transform=transform)


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("untagged", ["stored", "upright"])
@pytest.mark.parametrize(("tagged", "other"), [("blur", "sharp"), ("sharp", "blur")])
def test_a_pair_stays_aligned_if_one_side_has_exif(tmp_path, orientation, untagged, tagged, other):
    write_images(tmp_path, [f"{other}/1.png", f"{tagged}/1.jpg"])
    Image.fromarray(noise(0)).save(path := tmp_path / f"{tagged}/1.jpg", exif=exif_of(orientation))
    upright = ImageOps.exif_transpose(stored := Image.open(path))
    Image.fromarray(np.asarray(stored if untagged == "stored" else upright)).save(
        tmp_path / f"{other}/1.png"
    )
    settle()
    options = {"transform": v2.ToImage(), "cache": "1MB"}
    if orientation == 3:
        with pytest.raises(OSError, match="untagged="):
            list(Loader(PairedFolder(tmp_path, **options), mode="val"))
        options["untagged"] = untagged
    for fast in (False, None, None):
        ((first, second),) = Loader(
            PairedFolder(tmp_path, **options), mode="val", fast=fast, num_workers=0
        )
        assert np.array_equal(first[0].permute(1, 2, 0), upright)
        assert first.equal(second)
