"""Pillow fills in strips that are not listed, and libtiff those whose JPEG ends early."""

import contextlib
import io
from typing import Any, BinaryIO

from PIL import ExifTags, JpegImagePlugin

from hvd_data.vision.decoding.truncation import jpeg

_TAG = ExifTags.Base
_JPEG_COMPRESSION = 7


def load(image: Any, file: BinaryIO) -> bool:
    """Whether the picture was whole."""
    tags = image.tag_v2
    boxes = [tile[1] for tile in image.tile]
    area = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
    if tags.get(_TAG.Compression) == _JPEG_COMPRESSION:
        with contextlib.suppress(SyntaxError):  # a kind of JPEG that only libtiff reads
            area = _area_of_whole_jpegs(tags, file)
    if area < image.width * image.height:
        return False
    image.load()
    return True


def _area_of_whole_jpegs(tags: Any, file: BinaryIO) -> int:
    offsets = tags.get(_TAG.StripOffsets) or tags[_TAG.TileOffsets]
    lengths = tags.get(_TAG.StripByteCounts) or tags.get(_TAG.TileByteCounts)
    if lengths is None:
        raise SyntaxError("libtiff has to estimate the strips' lengths")
    tables = tags.get(_TAG.JPEGTables, b"\xff\xd8\xff\xd9")[:-2]
    size, area = file.seek(0, io.SEEK_END), 0
    for offset, length in zip(offsets, lengths, strict=False):
        file.seek(offset + 2)
        strip = io.BytesIO(tables + file.read(min(size, max(0, length - 2))))
        part = JpegImagePlugin.JpegImageFile(strip)
        area += part.width * part.height
        part.draft(part.mode, (1, 1))
        if not jpeg.load(part, strip):
            return 0
    return area
