"""Kinds of files that the corpus lacks, made from its pictures."""

import itertools
import pickle
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

CAMERA_SIZE = (4032, 3024)
CAMERA_QUALITY = 92
VOID = 255
_SHELF_HEIGHT = 333  # no multiple of 8, or the photographs' own blocks would compress for free
_MASK_CLASSES = 21
_CIFAR_BATCHES = 5


def write_mosaic(photos: Sequence[Image.Image], seed: int, file: Path) -> None:
    """12 megapixels with real detail in every one, which an enlarged photograph would lack."""
    tall_enough = [photo for photo in photos if photo.height >= _SHELF_HEIGHT] or photos
    tiles = itertools.cycle(random.Random(seed).sample(tall_enough, len(tall_enough)))
    mosaic = Image.new("RGB", CAMERA_SIZE)
    for top in range(-1, mosaic.height, _SHELF_HEIGHT):
        left = -1
        while left < mosaic.width:
            tile = next(tiles)
            mosaic.paste(tile, (left, top))
            left += tile.width
    mosaic.save(file, "JPEG", quality=CAMERA_QUALITY, subsampling="4:2:0")


def mask_of(photo: Image.Image, seed: int) -> Image.Image:
    """In PASCAL VOC's manner: a palette, a background, two classes and void outlines.

    The regions are the photograph's darkest and brightest, smoothed.
    """
    coarse = photo.convert("L").reduce(12).filter(ImageFilter.GaussianBlur(1.5))
    light = np.asarray(coarse.convert("F").resize(photo.size, Image.Resampling.BICUBIC))
    dark, bright = random.Random(seed).sample(range(1, _MASK_CLASSES), 2)
    regions = np.digitize(light, np.quantile(np.asarray(coarse), (0.2, 0.8)))
    numbers = np.array([dark, 0, bright], np.uint8)[regions]
    padded = np.pad(regions, 2, "edge")
    outlines = (padded[4:, 2:-2] != padded[:-4, 2:-2]) | (padded[2:-2, 4:] != padded[2:-2, :-4])
    numbers[outlines] = VOID
    mask = Image.fromarray(numbers)
    mask.putpalette(random.Random(0).randbytes(3 * 256))
    return mask


def write_cifar(class_folders: Path, count: int, root: Path) -> None:
    """The batch files that torchvision's `CIFAR10` reads, with the pictures repeated to `count`."""
    folders = sorted(class_folders.iterdir())
    files = [(file, n) for n, folder in enumerate(folders) for file in sorted(folder.iterdir())]
    rows = np.stack([np.asarray(Image.open(file).convert("RGB")) for file, _ in files])
    rows = rows.transpose(0, 3, 1, 2).reshape(len(files), -1)
    labels = np.array([label for _, label in files])
    contents = {"batches.meta": {"label_names": [folder.name for folder in folders]}}
    for number, chosen in enumerate(np.array_split(np.arange(count) % len(files), _CIFAR_BATCHES)):
        batch = {"data": rows[chosen], "labels": labels[chosen].tolist()}
        contents[f"data_batch_{number + 1}"] = batch
    (folder := root / "cifar-10-batches-py").mkdir(parents=True)
    for name, content in contents.items():
        (folder / name).write_bytes(pickle.dumps(content))
