"""From 16 bits to 8."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

_TAG = ExifTags.Base
_BAND_PIXELS = 1 << 20
_DIM = 1 << 14  # cameras and scanners store up to 14 bits in the low end of 16
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA|[RGBA]);16([BLN])")


def grey_in_8_bits(image: Image.Image, bits: int | None) -> Image.Image:
    tags = getattr(image, "tag_v2", {})
    stored = tags.get(_TAG.BitsPerSample, (16,))[0]
    if image.mode == "F" or stored > 16 or any(band.min() < 0 for _, band in _bands(image)):
        raise ValueError(
            "its pixels are signed, 32-bit or floating-point numbers, which have no set black "
            "and white; save it with 8 or 16 unsigned bits"
        )
    if stored == 16:
        stored = _checked_bits(lambda: (band for _, band in _bands(image)), bits)
    grey = np.empty((image.height, image.width), np.uint8)
    for rows, band in _bands(image):
        grey[rows] = band >> (stored - 8)
    if tags.get(_TAG.PhotometricInterpretation) == 0:  # white is zero
        np.invert(grey, out=grey)
    return Image.fromarray(grey)


def choose_bytes(image: Any, low: bool = False) -> bool:
    """Have a picture of 16-bit colour load its high or its low bytes. False if it cannot.

    Pillow keeps the high ones, and takes the others if it is told the opposite byte order.
    """
    tags: Any = getattr(image, "tag_v2", {})
    is_planar = (
        tags.get(_TAG.PlanarConfiguration) == 2 and tags.get(_TAG.BitsPerSample, [0])[0] == 16
    )
    tiles = []
    for codec, box, offset, arguments in image.tile:
        layout, *rest = arguments if isinstance(arguments, tuple) else (arguments,)
        if is_planar and layout in ("R", "G", "B", "A"):  # Pillow would take these for bytes
            layout += ";16L" if tags.prefix == b"II" else ";16B"
        if not (match := _DEEP_COLOUR.fullmatch(str(layout))):
            return False
        if low:
            if match[1] == "LA" or (is_planar and codec == "libtiff"):
                return False
            is_little = match[2] == "L" or (match[2] == "N" and sys.byteorder == "little")
            layout = f"{match[1]};16{'B' if is_little else 'L'}"
        arguments = (layout, *rest) if isinstance(arguments, tuple) else layout
        tiles.append(_like(image.tile[0], (codec, box, offset, arguments)))
    image.tile = tiles
    return bool(tiles)


def colour_in_8_bits(
    high: Image.Image, low_bytes: Callable[[], Image.Image | None], bits: int | None
) -> Image.Image:
    extrema: Any = high.getextrema()
    if bits == 16 or (bits is None and max(most for _, most in extrema[:3]) >= _DIM >> 8):
        return high
    if (low := low_bytes()) is None:
        raise ValueError(
            "it may use only the low bits of its sixteen, which cannot be read from this layout; "
            "save it as interleaved RGB, or pass bits=16 if it is just dark"
        )

    def bands() -> Iterator[NDArray[Any]]:
        for (_, upper), (_, lower) in zip(_bands(high), _bands(low), strict=True):
            yield upper[..., :3].astype(np.uint16) << 8 | lower[..., :3]

    shift = _checked_bits(bands, bits) - 8
    image = Image.fromarray(np.concatenate([(band >> shift).astype(np.uint8) for band in bands()]))
    if high.mode == "RGBA":
        image.putalpha(high.getchannel("A"))
    return image


def _checked_bits(bands: Callable[[], Iterator[NDArray[Any]]], bits: int | None) -> int:
    most = max(int(band.max()) for band in bands())
    if bits is not None and most >> bits:
        raise ValueError(
            f"it has the value {most:,}, which needs more than bits={bits}; raise that"
        )
    # Multiples of 257 are 8 bits that were stretched to 16.
    if bits is None and most < _DIM and any((band % 257).any() for band in bands()):
        raise ValueError(
            f"its values end at {most:,}, so it seems to use only the low bits of its sixteen, "
            "and would be nearly black. Give the dataset the number that its camera or scanner "
            "uses, such as bits=12, or bits=16 if it is just dark"
        )
    return int(bits or 16)


def _bands(image: Image.Image) -> Iterator[tuple[slice, NDArray[Any]]]:
    """A few rows at a time, since each step makes a copy."""
    rows = max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, rows):
        band = Image.new(image.mode, (image.width, min(rows, image.height - top)))
        band.paste(image, (0, -top))  # `crop` would apply Pillow's pixel limit
        yield slice(top, top + rows), np.asarray(band)


def _like(tile: Any, fields: tuple[Any, ...]) -> Any:
    """Pillow's tiles are named tuples from version 11 on."""
    return tile._make(fields) if hasattr(tile, "_make") else fields
