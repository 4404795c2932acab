"""The transforms that the core knows, each translated to its ops.

A translation gets the transform and the form of its input. It raises `Unrecognised` for any
argument with which the core would not give the transform's own result, or its own error.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data.images.photometric import RandomRadiusBlur, RandomThresholdSolarize
from hvd_data.native.program import (
    FILTERS,
    MAY_RESIZE_DOWN_FIRST,
    PADDINGS,
    Code,
    CropDraws,
    Form,
    Op,
)

Translation = Callable[[Any, Form], list[Op]]
TRANSLATIONS: dict[type[Any], Translation] = {}

_LONGEST_SIDE = 1 << 16
_WIDEST_BOX_BLUR = 100
_PILLOW_FILTERS = {1: "lanczos", 2: "bilinear", 3: "bicubic"}


class Unrecognised(Exception):
    """Its message says what keeps a dataset or a transform off the fast path."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unrecognised(otherwise)


def side(value: Any, least: int = 1) -> int:
    is_whole = type(value) is int or isinstance(value, np.integer)
    need(is_whole and least <= value <= _LONGEST_SIDE, f"a size of {value!r}")
    return int(value)


def maybe(p: float, ops: list[Op], *, or_equal: bool = False, exact: bool = False) -> list[Op]:
    """`ops`, if `torch.rand(1) < p`. torch compares as float32; `exact` is for `.item() < p`."""
    return [Op(Code.MAYBE, (float(p if exact else np.float32(p)), len(ops), or_equal)), *ops]


def _translates(*kinds: type[Any]) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(kinds, translation))
        return translation

    return register


def _is_v2(transform: Any) -> bool:
    return isinstance(transform, v2.Transform)


def _two_sides(size: Sequence[int]) -> tuple[int, int]:
    first, second = size
    return side(first), side(second)


def _span(bounds: Sequence[float], least: float, most: float = 1e4) -> tuple[float, float]:
    low, high = map(float, bounds)
    need(least <= low <= high <= most, f"a range of {bounds!r}")
    return low, high


def _as_tensor(form: Form) -> bool:
    """For colour work, which the core does on bytes."""
    need(form.dtype == torch.uint8, "floating-point input; move it before the conversion")
    return form.kind is not Image.Image


def _filter(transform: Any, form: Form) -> int:
    mode = transform.interpolation
    name = _PILLOW_FILTERS.get(mode, getattr(mode, "value", mode))
    need(name in FILTERS, f"interpolation={mode}")
    if form.kind is not Image.Image:
        need(transform.antialias is True, "antialias off, on a tensor")
        # Overshoots are clipped after each pass only where the resizing is done on bytes.
        on_bytes = _is_v2(transform) and form.dtype == torch.uint8
        need(name == "bilinear" or on_bytes, f"{name} on a tensor; move it before the conversion")
    return FILTERS.index(name) + (
        MAY_RESIZE_DOWN_FIRST if form.kind is Image.Image and _pillow_may_resize_down_first() else 0
    )


@functools.cache
def _pillow_may_resize_down_first() -> bool:
    """Older releases always resize across first."""
    tall = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 16), dtype=np.uint8))
    return tall.resize((15, 32)).tobytes() == tall.resize((16, 32)).resize((15, 32)).tobytes()


@_translates(v1.Resize, v2.Resize)
def _resize(transform: Any, form: Form) -> list[Op]:
    size = [transform.size] if isinstance(transform.size, int) else transform.size
    limit = 0 if transform.max_size is None else side(transform.max_size)
    if size is not None and len(size) == 2:
        need(not limit, "max_size beside two sides")
        return [Op(Code.RESIZE, (_filter(transform, form), *_two_sides(size)))]
    (short,) = [0] if size is None else map(side, size)
    need(limit > short or (short and not limit), f"max_size={transform.max_size}")
    return [Op(Code.RESIZE_SHORT, (_filter(transform, form), short, limit))]


@_translates(v1.RandomResizedCrop, v2.RandomResizedCrop)
def _resized_crop(transform: Any, form: Form) -> list[Op]:
    ratio = _span(transform.ratio, 1e-4)
    # v2 takes the logarithms once, so a later change of `ratio` does not reach them.
    logs = transform._log_ratio if _is_v2(transform) else torch.tensor(ratio).log()
    ranges = (*_span(transform.scale, 0), *ratio, *_span(logs.tolist(), -10, 10))
    return [Op(Code.RESIZED_CROP, (_filter(transform, form), *_two_sides(transform.size), *ranges))]


@_translates(v1.CenterCrop, v2.CenterCrop)
def _center_crop(transform: Any, form: Form) -> list[Op]:
    # It pads with zeros, which after normalising are not black.
    return [Op(Code.CENTER_CROP, (*_two_sides(transform.size), form.dtype == torch.uint8))]


@_translates(v1.RandomCrop, v2.RandomCrop)
def _random_crop(transform: Any, form: Form) -> list[Op]:
    padding = transform.padding or 0
    margins = [side(margin, 0) for margin in ([padding] if isinstance(padding, int) else padding)]
    left, top, right, bottom = margins * (4 // len(margins))
    fill, draws = transform.fill, CropDraws.BOTH_UNLESS_EXACT
    if _is_v2(transform):
        top, right, draws = right, top, CropDraws.EACH_UNLESS_EXACT
        need(set(transform._fill) == {"others"}, "a fill for each type")
        fill = transform._fill["others"]
    if transform.padding_mode == "constant" and (any(margins) or transform.pad_if_needed):
        need(form.dtype == torch.uint8, "a fill among floating-point numbers")
    colour = [fill] * 3 if isinstance(fill, int | float) else list(fill)
    need(len(colour) == 3 and all(value in range(256) for value in colour), f"fill={fill!r}")
    mode = PADDINGS.index(transform.padding_mode)
    settings = (draws, bool(transform.pad_if_needed), mode, left, top, right, bottom, *colour)
    return [Op(Code.RANDOM_CROP, (*_two_sides(transform.size), *settings))]


@_translates(v1.RandomHorizontalFlip, v2.RandomHorizontalFlip)
def _horizontal_flip(transform: Any, form: Form) -> list[Op]:
    return maybe(transform.p, [Op(Code.FLIP_COLUMNS)])


@_translates(v1.RandomVerticalFlip, v2.RandomVerticalFlip)
def _vertical_flip(transform: Any, form: Form) -> list[Op]:
    return maybe(transform.p, [Op(Code.FLIP_ROWS)])


@_translates(v1.ColorJitter, v2.ColorJitter)
def _jitter(transform: Any, form: Form) -> list[Op]:
    arguments: list[float | None] = [_as_tensor(form)]
    for bounds in (transform.brightness, transform.contrast, transform.saturation):
        arguments += (None, None) if bounds is None else _span(bounds, 0)
    arguments += (None, None) if transform.hue is None else _span(transform.hue, -0.5, 0.5)
    return [Op(Code.JITTER, tuple(arguments))]


@_translates(v1.RandomGrayscale, v2.RandomGrayscale)
def _random_grey(transform: Any, form: Form) -> list[Op]:
    return maybe(transform.p, [Op(Code.GREY, (_as_tensor(form),))])


@_translates(v1.GaussianBlur, v2.GaussianBlur)
def _kernel_blur(transform: Any, form: Form) -> list[Op]:
    kernel = _two_sides(transform.kernel_size)
    need(kernel[0] % 2 and kernel[1] % 2, f"kernel_size={kernel}")
    return [Op(Code.KERNEL_BLUR, (*kernel, *_span(transform.sigma, 1e-6)))]


@_translates(v1.RandomSolarize, v2.RandomSolarize)
def _solarize(transform: Any, form: Form) -> list[Op]:
    need(form.kind is Image.Image, "a tensor; move it before the conversion")
    threshold = min(max(math.ceil(transform.threshold), 0), 256)
    return maybe(transform.p, [Op(Code.SOLARIZE, (threshold,))], exact=not _is_v2(transform))


@_translates(v1.RandomEqualize, v2.RandomEqualize)
def _equalize(transform: Any, form: Form) -> list[Op]:
    need(form.kind is Image.Image, "a tensor; move it before the conversion")
    return maybe(transform.p, [Op(Code.EQUALIZE)], exact=not _is_v2(transform))


@_translates(RandomRadiusBlur)
def _box_blur(transform: Any, form: Form) -> list[Op]:
    need(form.kind is Image.Image, "a tensor")
    radii = _span((transform.min_radius, transform.max_radius), 0, _WIDEST_BOX_BLUR)
    return maybe(transform.p, [Op(Code.BOX_BLUR, radii)], exact=True)


@_translates(RandomThresholdSolarize)
def _drawn_solarize(transform: Any, form: Form) -> list[Op]:
    need(form.kind is Image.Image, "a tensor")
    return maybe(transform.p, [Op(Code.SOLARIZE, (None,))], exact=True)


@_translates(torch.nn.Identity, v2.Identity, v2.RGB)
def _nothing(transform: Any, form: Form) -> list[Op]:
    return []
