"""Noticing data that ends early in a file that still closes properly. Pillow would fill it in."""

from typing import BinaryIO

from PIL import ImageFile

from hvd_data.vision.decoding.truncation import jpeg, jpeg2000, png, tiff

_LOADERS = {
    "JPEG": jpeg.load,
    "MPO": jpeg.load,
    "PNG": png.load,
    "TIFF": tiff.load,
    "JPEG2000": jpeg2000.load,
}


def load_whole(image: ImageFile.ImageFile, file: BinaryIO) -> None:
    """`image.load()`, or an error if `file` does not hold all of its pixels."""
    load = _LOADERS.get(image.format or "")
    if load is not None and not load(image, file):
        raise OSError("image file is truncated: its data ends before its last row")
    image.load()
