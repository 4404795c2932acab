"""Rotations and other affine maps."""

import math
from typing import Any

from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data.native.numbers import HEIGHT, WIDTH, Number, Value, calculate, torch_uniform, variable
from hvd_data.native.ops import Op, Struct, let, op, struct
from hvd_data.vision.compiler.obstacles import need, span
from hvd_data.vision.compiler.translations.registry import (
    Subject,
    fill_colour,
    fill_of,
    filter_name,
    translates,
)

_RADIANS = math.pi / 180


def sampling(mode: Any, fill: Any, subject: Subject) -> Struct:
    need(not subject.is_mask, "a mask, which only torch itself would sample exactly")
    need(subject.is_bytes, "floating-point input; move it before the conversion")
    need(not subject.may_be_mask, "a picture of one channel, which may be a mask")
    name = filter_name(mode)
    known = ("nearest", "bilinear", "bicubic") if subject.is_pillow else ("nearest", "bilinear")
    need(name in known, f"interpolation={mode}")
    colour = fill_colour(fill, subject)
    as_tensor = not subject.is_pillow
    return struct(filter=name, fill=colour, as_tensor=as_tensor, blends_fill=fill is not None)


def sampling_of(transform: Any, subject: Subject) -> Struct:
    return sampling(transform.interpolation, fill_of(transform, subject), subject)


def sheared(axis: str, slope: Value, how: Struct) -> Op:
    matrix = (1, slope, 0, 0, 1, 0) if axis == "x" else (1, 0, 0, slope, 1, 0)
    return op("warp", matrix=matrix, sampling=how)


def shifted(axis: str, offset: Value, how: Struct) -> Op:
    """The result's first pixel is the input's at `offset`."""
    matrix = (1, 0, offset, 0, 1, 0) if axis == "x" else (1, 0, 0, 0, 1, offset)
    return op("warp", matrix=matrix, sampling=how)


def _uniform(bounds: Any, least: float = -1e4) -> Number:
    return torch_uniform(*span(bounds, least))


@translates(v1.RandomRotation, v2.RandomRotation)
def _rotation(transform: Any, subject: Subject) -> list[Op]:
    expand, centre = bool(transform.expand), transform.center
    need(subject.is_pillow or not expand, "expand on a tensor; move it before the conversion")
    x, y = (0, 0) if centre is None else map(float, centre)
    place = {"expand": expand, "has_centre": centre is not None, "centre": (x, y)}
    how = sampling_of(transform, subject)
    return [op("rotate", degrees=_uniform(transform.degrees), **place, sampling=how)]


@translates(v1.RandomAffine, v2.RandomAffine)
def _affine(transform: Any, subject: Subject) -> list[Op]:
    turn, right, down, scale, shear_x, shear_y, *linear = map(variable, range(10))
    shifts: list[Value] = [0, 0]
    if transform.translate is not None:
        across, along = map(float, transform.translate)
        reaches = WIDTH * across, HEIGHT * along
        shifts = [calculate("round", torch_uniform(-reach, reach)) for reach in reaches]
    shear = transform.shear or ()
    draws = [
        let(turn, _uniform(transform.degrees) * _RADIANS),
        let(right, shifts[0]),
        let(down, shifts[1]),
        let(scale, 1 if transform.scale is None else _uniform(transform.scale, 1e-4)),
        let(shear_x, _uniform(shear[:2]) * _RADIANS if shear else 0),
        let(shear_y, _uniform(shear[2:]) * _RADIANS if len(shear) == 4 else 0),
    ]
    # The inverse of turning, shearing and scaling about the centre, and then shifting.
    along_x = calculate("cos", turn - shear_y) / calculate("cos", shear_y)
    along_y = calculate("sin", turn - shear_y) / calculate("cos", shear_y)
    slant = calculate("tan", shear_x)
    inverse = (
        calculate("cos", turn) - along_y * slant,
        calculate("sin", turn) + along_x * slant,
        -along_y,
        along_x,
    )
    lets = [let(entry, value / scale) for entry, value in zip(linear, inverse, strict=True)]
    centre: Any = (WIDTH * 0.5, HEIGHT * 0.5)
    x, y = centre if transform.center is None else map(float, transform.center)
    a, b, c, d = linear
    from_x, from_y = -(right + x), -(down + y)
    matrix = (a, b, a * from_x + b * from_y + x, c, d, c * from_x + d * from_y + y)
    return [*draws, *lets, op("warp", matrix=matrix, sampling=sampling_of(transform, subject))]
