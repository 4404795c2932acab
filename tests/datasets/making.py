"""Small image trees for the tests of datasets and recipes."""

import zlib

import numpy as np
from PIL import Image


def noise(seed, size=(12, 10)):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8)


def write_images(root, names, size=(12, 10)):
    """Lossless whatever the extension says, and different for each name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels_of(name, size)).save(root / name, "PNG")
    return root


def pixels_of(name, size=(12, 10)):
    return noise(zlib.crc32(name.encode()), size)


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root
