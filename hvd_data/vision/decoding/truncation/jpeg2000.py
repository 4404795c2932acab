"""OpenJPEG refuses a tile that is cut short, but leaves black those that never begin."""

import struct
from typing import BinaryIO

from PIL import ImageFile

from hvd_data.order.plan import ceil_div

_CODESTREAM_START = b"\xff\x4f\xff\x51"
_START_OF_TILE = b"\xff\x90"


def load(image: ImageFile.ImageFile, file: BinaryIO) -> bool:
    """Whether the picture was whole."""
    if _lacks_tiles(file):
        return False
    image.load()
    return True


def _lacks_tiles(file: BinaryIO) -> bool:
    file.seek(0)
    data = file.read()
    position = _codestream(data) + 2
    right, bottom, width, height, left, top = struct.unpack_from(">6xII8x4I", data, position)
    tiles = set()
    while position + 10 <= len(data) and data[position : position + 2] != b"\xff\xd9":
        marker, length, tile, part_length = struct.unpack_from(">2sHHI", data, position)
        if marker == _START_OF_TILE:
            tiles.add(tile)
            position += part_length or len(data)  # 0 stands for all the rest
        else:
            position += 2 + length
    return len(tiles) < ceil_div(right - left, width) * ceil_div(bottom - top, height)


def _codestream(data: bytes) -> int:
    """Where it starts: at once, or in a box after others that may hold any bytes."""
    if data.startswith(_CODESTREAM_START):
        return 0
    position = 0
    while data[position + 4 : position + 8] != b"jp2c":
        length, long_length = struct.unpack_from(">I4xQ", data, position)
        position += max(8, long_length if length == 1 else length)
    return data.index(_CODESTREAM_START, position)
