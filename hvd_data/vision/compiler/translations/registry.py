"""Finding a transform's translation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from hvd_data.native.numbers import TORCH_RAND, Number
from hvd_data.native.ops import Op
from hvd_data.native.program import Form
from hvd_data.vision.compiler.obstacles import Unrecognised, UnrecognisedPart, need
from hvd_data.vision.compiler.steps import flattened, full_name, is_plain, is_v2

PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


class Subject(NamedTuple):
    """An image of this form or, with `is_mask`, the mask beside it."""

    form: Form
    is_mask: bool = False
    may_be_mask: bool = False  # it came as a picture of one channel

    @property
    def is_pillow(self) -> bool:
        return self.form.kind is Image.Image

    @property
    def is_bytes(self) -> bool:
        return self.form.dtype == torch.uint8


Translation = Callable[[Any, Subject], list[Op]]
_TRANSLATIONS: dict[type[Any] | str, Translation] = {}


def translates(*kinds: type[Any] | str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        _TRANSLATIONS.update(dict.fromkeys(kinds, translation))
        return translation

    return register


def has_translation(step: Any) -> bool:
    return type(step) in _TRANSLATIONS or full_name(type(step)) in _TRANSLATIONS


def translate(step: Any, subject: Subject) -> list[Op]:
    translation = _TRANSLATIONS.get(type(step)) or _TRANSLATIONS.get(full_name(type(step)))
    if translation is None:
        raise Unrecognised
    need(is_plain(step), "hooks or a replaced method")
    need(subject.form.dtype.itemsize != 2, "half-precision input")
    try:
        return translation(step, subject)
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise Unrecognised(f"these arguments ({error})") from error


def translate_part(part: Any, subject: Subject) -> list[Op]:
    """Of a transform that holds others."""
    ops = []
    for step in flattened(part):
        try:
            ops += translate(step, subject)
        except UnrecognisedPart:
            raise
        except Unrecognised as reason:
            raise UnrecognisedPart(step) from reason
    return ops


def torch_chance(p: float, *, as_double: bool = False) -> Number:
    """`torch.rand(1) < p`, which compares as float32; `as_double` is for `.item() < p`."""
    return float(p if as_double else np.float32(p)) > TORCH_RAND


def filter_name(mode: Any) -> str:
    return str(PILLOW_FILTERS.get(mode, getattr(mode, "value", mode)))


def fill_of(transform: Any, subject: Subject) -> Any:
    if not is_v2(transform):
        return transform.fill
    kind = tv_tensors.Mask if subject.is_mask else subject.form.kind
    fills = transform._fill
    return fills[kind] if kind in fills else fills["others"]


def fill_colour(fill: Any, subject: Subject) -> list[int]:
    """A byte for each of the core's planes."""
    values = [fill or 0] if fill is None or isinstance(fill, int | float) else list(fill)
    channels = 1 if subject.is_mask else subject.form.channels
    is_colour = len(values) in (1, channels) and all(value in range(256) for value in values)
    need(is_colour, f"fill={fill!r}")
    if subject.is_mask:
        return [int(values[0]), 0, 0]
    return [int(value) for value in values] * (3 // len(values))
