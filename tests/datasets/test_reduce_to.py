"""`reduce_to` on each dataset and each path, against Pillow's `draft` and `reduce`."""

import tarfile

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms import v2

import hvd_data
from hvd_data import ImageFolder, ImageList, ImageTable, Loader, PairedFolder
from hvd_data.datasets import ImageShards
from tests.native.pictures import exif_of, picture
from tests.native.support import settle

SIZE = (203, 141)  # which `reduce_to=32` divides by 4, with a remainder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("reduced")
    for folder in ("blur", "sharp"):
        (root / folder).mkdir()
        for name in ("0.jpg", "1.png"):
            picture(*SIZE).save(root / folder / name, exif=exif_of(6))
    (root / "labels.csv").write_text("path,label\nblur/0.jpg,a\nblur/1.png,b\n")
    with tarfile.open(root / "0.tar", "w") as shard:
        for name in ("0.jpg", "1.png"):
            shard.add(root / "blur" / name, name)
    settle()
    return root


def by_pillow(path, reduction):
    with Image.open(path) as image:
        exif = image.getexif()
        if image.format == "JPEG":
            image.draft("RGB", (image.width // reduction, image.height // reduction))
        else:
            image = image.reduce(reduction)
        image.info["exif"] = exif.tobytes()
        return v2.functional.to_image(ImageOps.exif_transpose(image))


DATASETS = {
    "folder": lambda root, **options: ImageFolder(root, **options),
    "table": lambda root, **options: ImageTable(root / "labels.csv", **options),
    "pairs": lambda root, **options: PairedFolder(root, **options),
    "shards": lambda root, **options: ImageShards(root / "0.tar", **options),
    "list": lambda root, **options: ImageList(sorted(root.glob("blur/*")), **options),
}


@pytest.mark.parametrize("cache", [None, "4MB"])
@pytest.mark.parametrize("name", DATASETS)
def test_every_dataset_on_both_paths(root, name, cache):
    scales = {32: 4, None: 1, 70: 2, 71: 1}  # one cache serves them all
    datasets = {
        limit: DATASETS[name](root, transform=v2.ToImage(), reduce_to=limit, cache=cache)
        for limit in scales
    }
    for fast in (None, False, None):
        for limit, dataset in datasets.items():
            images = next(iter(Loader(dataset, 2, mode="val", num_workers=0, fast=fast)))[0]
            for image, file in zip(images, ("0.jpg", "1.png"), strict=True):
                assert image.equal(by_pillow(root / "blur" / file, scales[limit]))


def test_a_folders_loader_and_smit_reduce_too(root):
    dataset = ImageFolder(root, reduce_to=32)
    assert dataset.loader(dataset.samples[0][0]).size == (36, 51)
    loader = hvd_data.get_loader("normal", 16, 2, str(root), "test", reduce_to=32)
    assert loader.dataset.files.load(0).size == (36, 51)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_stays_over_its_picture(tmp_path, orientation, suffix):
    blocks = np.random.default_rng(0).integers(0, 2, (9, 13), np.uint8)
    numbers = blocks.repeat(16, 0).repeat(16, 1)[: SIZE[1], : SIZE[0]]
    paths = tmp_path / f"image.{suffix}", tmp_path / "mask.png"
    Image.fromarray(numbers * 255).convert("RGB").save(paths[0], exif=exif_of(orientation))
    Image.fromarray(numbers).save(paths[1])
    dataset = ImageList(
        paths[:1], transform=v2.ToImage(), masks=paths[1:], reduce_to=16, untagged="stored"
    )
    for fast in (None, False):
        ((image, mask),) = Loader(dataset, 1, mode="val", num_workers=0, fast=fast)
        assert sorted(mask.shape) == [1, 18, 26]
        assert mask.equal((image[:, 0] > 127).to(torch.uint8))


@pytest.mark.parametrize("fast", [None, False])
def test_a_mask_of_another_size_is_refused_though_both_reduce_alike(tmp_path, fast):
    Image.new("RGB", (64, 64)).save(tmp_path / "image.jpg")
    Image.new("L", (16, 16)).save(tmp_path / "mask.png")
    options = {"masks": ["mask.png"], "root": tmp_path, "reduce_to": 16}
    dataset = ImageList(["image.jpg"], transform=v2.ToImage(), **options)
    with pytest.raises(OSError, match="is 64 x 64 but its mask"):
        list(Loader(dataset, 1, mode="val", num_workers=0, fast=fast))


@pytest.mark.parametrize("value", [0, -1, 1.5, "512", True, (512, 512)])
def test_bad_values(root, value):
    with pytest.raises((TypeError, ValueError), match="reduce_to="):
        ImageFolder(root, reduce_to=value)


def test_an_array_is_not_reduced():
    with pytest.raises(ValueError, match="decoded already"):
        ImageList(np.zeros((2, 64, 64, 3), np.uint8), reduce_to=32)


@pytest.mark.parametrize(
    ("steps", "reduce_to", "is_suggested"),
    [
        ([v2.RandomResizedCrop(14)], None, True),
        ([v2.RandomHorizontalFlip(), v2.Resize(16), v2.CenterCrop(8)], None, True),
        ([v2.RandomResizedCrop(14)], 64, False),
        ([v2.Resize(128), v2.CenterCrop(14)], None, False),
        ([v2.RandomCrop(100), v2.Resize(14)], None, False),
    ],
)
def test_explain_suggests_it_where_no_detail_is_lost(root, steps, reduce_to, is_suggested):
    dataset = ImageFolder(root, v2.Compose([*steps, v2.ToImage()]), reduce_to=reduce_to)
    text = Loader(dataset, 2).explain()
    assert ("reduce_to" in text, "reduce_to=32 " in text) == (is_suggested, is_suggested)
