"""Where the compressed stream closes after too few rows, Pillow leaves the rest zero."""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image, ImageFile

_PIECE_BYTES = 1 << 20
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Each pass's first column and row, and its steps across and down.
_ADAM7 = (
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)


def load(image: ImageFile.ImageFile, file: BinaryIO) -> bool:
    """Whether the picture was whole."""
    image.load()
    file.seek(-1, os.SEEK_END)
    if file.read(1) == b"\0":  # a download may have stopped in a file of the full size
        file.seek(0)
        return not _is_short(io.BytesIO(file.read().rstrip(b"\0")))
    return not (_may_be_short(image) and _is_short(file))


def _may_be_short(image: Image.Image) -> bool:
    """Rows that never came are zeros, and only an interlaced file does not end with the last."""
    ends = (image.getpixel((x, image.height - 1)) for x in (0, image.width // 2, image.width - 1))
    blank = not any(any(pixel) if isinstance(pixel, tuple) else pixel for pixel in ends)
    return blank or bool(image.info.get("interlace"))


def _is_short(file: BinaryIO) -> bool:
    inflater, missing = zlib.decompressobj(), 0
    for name, piece in _pieces(file):
        if name == b"IHDR":
            missing = _row_bytes(*struct.unpack_from(">IIBBxxB", piece))
        while name == b"IDAT" and (rows := inflater.decompress(piece, min(missing, _PIECE_BYTES))):
            missing, piece = missing - len(rows), inflater.unconsumed_tail
            if not missing:
                return False
        if inflater.eof:
            break
    return True


def _pieces(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's name with its data, of which a long one gives several pieces."""
    file.seek(8)
    while len(header := file.read(8)) == 8:
        length, name = struct.unpack(">I4s", header)
        for start in range(0, length, _PIECE_BYTES):
            yield name, file.read(min(_PIECE_BYTES, length - start))
        file.read(4)


def _row_bytes(width: int, height: int, depth: int, colour: int, interlaced: int) -> int:
    """The size of all rows when they are inflated, each with its filter's byte."""
    total = 0
    for left, top, across, down in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        if bits := len(range(left, width, across)) * depth * _CHANNELS[colour]:
            total += len(range(top, height, down)) * (1 + (bits + 7) // 8)
    return total
