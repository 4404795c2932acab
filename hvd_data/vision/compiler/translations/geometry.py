"""Resizing, cropping, padding and flipping."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from hvd_data.native.numbers import (
    HEIGHT,
    TORCH_RAND,
    WIDTH,
    Number,
    Value,
    calculate,
    pick,
    torch_below,
    truncated,
    variable,
)
from hvd_data.native.ops import Op, Struct, let, op, struct, when
from hvd_data.vision.compiler.obstacles import need, side, span
from hvd_data.vision.compiler.steps import is_v2
from hvd_data.vision.compiler.translations.registry import (
    PILLOW_FILTERS,
    Subject,
    fill_colour,
    fill_of,
    filter_name,
    torch_chance,
    translates,
)

_NEAREST = {"nearest": "torch_nearest", "nearest-exact": "torch_nearest_exact"}


def two_sides(size: Sequence[int]) -> dict[str, int]:
    height, width = size
    return {"height": side(height), "width": side(width)}


def pillow_scaling(mode: Any, subject: Subject) -> Struct:
    name = filter_name(mode).removesuffix("-exact")
    need(name in PILLOW_FILTERS.values(), f"interpolation={mode}")
    is_exact = subject.form.channels == 1  # it may be a mask, in which the last bit counts
    return struct(filter=name, may_go_down_first=pillow_may_resize_down_first(), exact=is_exact)


def _scaling(transform: Any, subject: Subject) -> Struct:
    name = filter_name(transform.interpolation)
    if subject.is_mask:
        is_exact = name == "nearest-exact" and _masks_may_be_nearest_exact()
        return struct(filter="torch_nearest_exact" if is_exact else "torch_nearest")
    if subject.is_pillow:
        return pillow_scaling(transform.interpolation, subject)
    if name in _NEAREST:
        return struct(filter=_NEAREST[name])
    need(name in ("bilinear", "bicubic", "lanczos"), f"interpolation={transform.interpolation}")
    need(transform.antialias is True, "antialias off, on a tensor")
    # Overshoots are clipped after each pass only where the resizing is done on bytes.
    on_bytes = is_v2(transform) and subject.is_bytes
    need(name == "bilinear" or on_bytes, f"{name} on a tensor; move it before the conversion")
    return struct(filter=name)


@functools.cache
def pillow_may_resize_down_first() -> bool:
    """Older releases always resize across first."""
    tall = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 16), dtype=np.uint8))
    return tall.resize((15, 32)).tobytes() == tall.resize((16, 32)).resize((15, 32)).tobytes()


@functools.cache
def _masks_may_be_nearest_exact() -> bool:
    """Older releases of torchvision ignore `interpolation` for a mask."""
    mask = tv_tensors.Mask([[0, 1, 0]], dtype=torch.uint8, device="cpu")
    return bool(v2.functional.resize(mask, [1, 1], InterpolationMode.NEAREST_EXACT))


@translates(v1.Resize, v2.Resize)
def _resize(transform: Any, subject: Subject) -> list[Op]:
    size = [transform.size] if isinstance(transform.size, int) else transform.size
    limit = 0 if transform.max_size is None else side(transform.max_size)
    scaling = _scaling(transform, subject)
    if size is not None and len(size) == 2:
        need(not limit, "max_size beside two sides")
        return [op("resize", **two_sides(size), scaling=scaling)]
    (short,) = [0] if size is None else map(side, size)
    need(limit > short or (short and not limit), f"max_size={transform.max_size}")
    return [op("resize_short", side=short, longest=limit, scaling=scaling)]


@translates(v2.RandomResize)
def _random_resize(transform: Any, subject: Subject) -> list[Op]:
    least, end = side(transform.min_size), side(transform.max_size)
    short = torch_below(end - least) + least
    return [op("resize_short", side=short, scaling=_scaling(transform, subject))]


@translates(v2.RandomShortestSize)
def _random_shortest_size(transform: Any, subject: Subject) -> list[Op]:
    sides, ratio = [side(one) for one in transform.min_size], variable(0)
    scale = pick(torch_below(len(sides)), *sides) / calculate("least", HEIGHT, WIDTH)
    if transform.max_size is not None:
        longest = calculate("divide", side(transform.max_size), calculate("most", HEIGHT, WIDTH))
        scale = calculate("least", scale, longest)
    sizes = {"height": truncated(HEIGHT * ratio), "width": truncated(WIDTH * ratio)}
    return [let(ratio, scale), op("resize", **sizes, scaling=_scaling(transform, subject))]


@translates(v2.ScaleJitter)
def _scale_jitter(transform: Any, subject: Subject) -> list[Op]:
    width, height = map(side, transform.target_size)
    fitting = calculate(
        "least", calculate("divide", height, HEIGHT), calculate("divide", width, WIDTH)
    )
    ratio = variable(0)
    return [
        let(ratio, _float32(_between(*span(transform.scale_range, 0)) * _float32(fitting))),
        op(
            "resize",
            height=_times(HEIGHT, ratio),
            width=_times(WIDTH, ratio),
            scaling=_scaling(transform, subject),
        ),
    ]


@translates(v2.RandomZoomOut)
def _zoom_out(transform: Any, subject: Subject) -> list[Op]:
    need(subject.is_bytes, "a fill among floating-point numbers")
    ratio, across, down, left, top = map(variable, range(5))
    border = struct(mode="constant", fill=fill_colour(fill_of(transform, subject), subject))
    ops = [
        let(ratio, _between(*span(transform.side_range, 1))),
        let(across, _times(WIDTH, ratio) - WIDTH),
        let(down, _times(HEIGHT, ratio) - HEIGHT),
        let(left, _times(across, TORCH_RAND)),
        let(top, _times(down, TORCH_RAND)),
        op("pad", left=left, top=top, right=across - left, bottom=down - top, border=border),
    ]
    return [when(torch_chance(transform.p), *ops)]


def _float32(value: Value) -> Number:
    return calculate("to_float32", value)


def _between(least: float, most: float) -> Number:
    """`least + torch.rand(1) * (most - least)`"""
    return _float32(_float32(TORCH_RAND * _float32(most - least)) + _float32(least))


def _times(whole: Number, factor: Number) -> Number:
    """`int(whole * factor)`, for a tensor as the factor."""
    return truncated(_float32(whole * factor))


@translates(v1.RandomResizedCrop, v2.RandomResizedCrop)
def _resized_crop(transform: Any, subject: Subject) -> list[Op]:
    ratio = span(transform.ratio, 1e-4)
    # v2 takes the logarithms once, so a later change of `ratio` does not reach them.
    logs = transform._log_ratio if is_v2(transform) else torch.tensor(ratio).log()
    box = {"share": span(transform.scale, 0), "log_ratio": span(logs.tolist(), -10, 10)}
    scaling = struct(filter="torch_nearest") if subject.is_mask else _scaling(transform, subject)
    return [
        op("crop_area", **box, ratio=ratio, library="torch"),
        op("resize", **two_sides(transform.size), scaling=scaling),
    ]


@translates(v1.CenterCrop, v2.CenterCrop)
def _center_crop(transform: Any, subject: Subject) -> list[Op]:
    # It pads with zeros, which after normalising are not black.
    return [op("center_crop", **two_sides(transform.size), may_pad=subject.is_bytes)]


def _margins(padding: Any) -> list[int]:
    """Left, top, right and bottom."""
    margins = [side(margin, 0) for margin in ([padding] if isinstance(padding, int) else padding)]
    need(len(margins) in (1, 2, 4), f"padding={padding!r}")
    return margins * (4 // len(margins))


def _border(transform: Any, subject: Subject, may_pad: bool) -> Struct:
    mode = transform.padding_mode
    need(mode in ("constant", "edge", "reflect", "symmetric"), f"padding_mode={mode!r}")
    if mode == "constant" and may_pad:
        need(subject.is_bytes, "a fill among floating-point numbers")
    return struct(mode=mode, fill=fill_colour(fill_of(transform, subject), subject))


@translates(v1.RandomCrop, v2.RandomCrop)
def _random_crop(transform: Any, subject: Subject) -> list[Op]:
    left, top, right, bottom = margins = _margins(transform.padding or 0)
    if is_v2(transform):
        top, right = right, top
    settings = {
        "pad_if_needed": bool(transform.pad_if_needed),
        "draws": "each_unless_exact" if is_v2(transform) else "both_unless_exact",
        "border": _border(transform, subject, any(margins) or transform.pad_if_needed),
    }
    sides = {**two_sides(transform.size), "left": left, "top": top, "right": right}
    return [op("random_crop", **sides, bottom=bottom, **settings)]


@translates(v1.Pad, v2.Pad)
def _pad(transform: Any, subject: Subject) -> list[Op]:
    left, top, right, bottom = _margins(transform.padding)
    border = _border(transform, subject, may_pad=True)
    return [op("pad", left=left, top=top, right=right, bottom=bottom, border=border)]


@translates(v1.RandomHorizontalFlip, v2.RandomHorizontalFlip)
def _horizontal_flip(transform: Any, subject: Subject) -> list[Op]:
    return [when(torch_chance(transform.p), op("mirror", mirroring="columns"))]


@translates(v1.RandomVerticalFlip, v2.RandomVerticalFlip)
def _vertical_flip(transform: Any, subject: Subject) -> list[Op]:
    return [when(torch_chance(transform.p), op("mirror", mirroring="rows"))]
