"""Pillow's methods as the core's ops.

Each function has its method's arguments. It gives None for any that Pillow might refuse, or treat
in a way of its own, and Pillow then gets the call.
"""

import math
from operator import methodcaller
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from hvd_data.native.ops import constant, enum, fixed_op
from hvd_data.vision.compiler.deferred.pixels import CHANNELS, Edit
from hvd_data.vision.compiler.translations.colour import WIDEST_BOX_BLUR
from hvd_data.vision.compiler.translations.geometry import pillow_may_resize_down_first
from hvd_data.vision.compiler.translations.registry import PILLOW_FILTERS
from hvd_data.vision.decoding.as_pillow import pillows_pixel_limit

_LONGEST_SIDE = 1 << 15
_WHOLE = (int, np.integer)
_REAL = (int, float, np.integer, np.floating)
_MIRRORINGS = {
    Image.Transpose.FLIP_LEFT_RIGHT: ("columns",),
    Image.Transpose.FLIP_TOP_BOTTOM: ("rows",),
    Image.Transpose.ROTATE_90: ("diagonal", "rows"),
    Image.Transpose.ROTATE_180: ("columns", "rows"),
    Image.Transpose.ROTATE_270: ("diagonal", "columns"),
    Image.Transpose.TRANSPOSE: ("diagonal",),
    Image.Transpose.TRANSVERSE: ("diagonal", "columns", "rows"),
}


def copy(image: Image.Image) -> Edit | None:
    return Edit((), image.size, image.mode, methodcaller("copy"))


def convert(image: Image.Image, mode: Any = None) -> Edit | None:
    if mode not in (None, "RGB", "L"):
        return None
    makes_grey = mode == "L" and image.mode == "RGB"
    ops = [fixed_op("recolour", enum("Adjustment", "grey"))] if makes_grey else []
    return Edit(ops, image.size, mode or image.mode, methodcaller("convert", mode))


def crop(image: Image.Image, box: Any = None) -> Edit | None:
    if not _are_numbers(box, 4, _REAL) or not all(abs(edge) < _LONGEST_SIDE for edge in box):
        return None
    left, top, right, bottom = box = tuple(int(round(edge)) for edge in box)  # noqa: RUF046
    if not _is_size(size := (right - left, bottom - top)):
        return None
    op = fixed_op("crop", *map(constant, (top, left, bottom - top, right - left)))
    return Edit([op], size, image.mode, methodcaller("crop", box))


def resize(
    image: Image.Image, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
) -> Edit | None:
    if box is not None or reducing_gap is not None:
        return None
    resample = Image.Resampling.BICUBIC if resample is None else resample
    if not (_is_size(size) and isinstance(resample, int) and resample in PILLOW_FILTERS):
        return None
    width, height = size = int(size[0]), int(size[1])
    # One channel is often a mask, in which the last bit counts.
    is_exact = image.mode == "L"
    scaling = enum("Filter", PILLOW_FILTERS[resample]), pillow_may_resize_down_first(), is_exact
    op = fixed_op("resize", constant(height), constant(width), scaling)
    return Edit([op], size, image.mode, methodcaller("resize", size, resample), is_costly=True)


def transpose(image: Image.Image, method: Any) -> Edit | None:
    if not isinstance(method, int) or (ways := _MIRRORINGS.get(method)) is None:  # type: ignore[call-overload]
        return None
    size = image.size[::-1] if "diagonal" in ways else image.size
    ops = [fixed_op("mirror", enum("Mirroring", way)) for way in ways]
    return Edit(ops, size, image.mode, methodcaller("transpose", method))


def filter(image: Image.Image, filter: Any) -> Edit | None:
    if type(filter) is not ImageFilter.GaussianBlur or vars(filter).keys() != {"radius"}:
        return None
    radius = filter.radius
    if not (isinstance(radius, int | float) and 0 < radius <= WIDEST_BOX_BLUR):
        return None
    op = fixed_op("recolour", enum("Adjustment", "box_blur"), constant(radius))
    in_pillow = methodcaller("filter", ImageFilter.GaussianBlur(radius))
    return Edit([op], image.size, image.mode, in_pillow, is_costly=True)


def point(image: Image.Image, lut: Any) -> Edit | None:
    if type(lut) not in (list, tuple) or len(lut) != 256 * CHANNELS[image.mode]:
        return None
    try:
        table = bytes(lut)
    except (TypeError, ValueError):  # fractions, or numbers that are no bytes
        return None
    op = fixed_op("map_bytes", table * (3 // CHANNELS[image.mode]))
    return Edit([op], image.size, image.mode, methodcaller("point", table))


def transform(
    image: Image.Image,
    size: Any,
    method: Any,
    data: Any = None,
    resample: Any = 0,
    *,
    fillcolor: Any = None,
) -> Edit | None:
    """Nearest neighbours and single channels stay with Pillow, whose rounding a mask needs."""
    is_smooth = isinstance(resample, int) and PILLOW_FILTERS.get(resample) in (
        "bilinear",
        "bicubic",
    )
    fill = (0, 0, 0) if fillcolor is None else fillcolor
    if not (
        method is Image.Transform.AFFINE
        and is_smooth
        and image.mode == "RGB"
        and _are_numbers(size, 2, _WHOLE)
        and tuple(size) == image.size
        and _are_numbers(data, 6, _REAL)
        and all(map(math.isfinite, data))
        and type(fill) is tuple
        and _are_numbers(fill, 3, (int,))
        and all(0 <= value < 256 for value in fill)
    ):
        return None
    sampling = enum("Filter", PILLOW_FILTERS[resample]), fill
    op = fixed_op("warp", tuple(map(constant, data)), sampling)
    in_pillow = methodcaller("transform", image.size, method, tuple(data), resample, fillcolor=fill)
    return Edit([op], image.size, image.mode, in_pillow, is_costly=True)


def _are_numbers(values: Any, count: int, kinds: tuple[type[Any], ...]) -> bool:
    is_listed = isinstance(values, tuple | list) and len(values) == count
    return is_listed and all(isinstance(value, kinds) for value in values)


def _is_size(size: Any) -> bool:
    if not _are_numbers(size, 2, _WHOLE):
        return False
    width, height = map(int, size)
    is_modest = max(width, height) <= _LONGEST_SIDE and width * height <= pillows_pixel_limit()
    return min(width, height) > 0 and is_modest
