"""A recognised transform as data, in the terms of native/src/interface.h."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property
from typing import Any, NamedTuple

import torch
from PIL import Image
from torchvision import tv_tensors

from hvd_data.native.core import COp

Shape = tuple[int, int]  # height, width


class Code(IntEnum):
    VIEW = 0
    MAYBE = 1
    RESIZE = 2
    RESIZE_SHORT = 3
    RESIZED_CROP = 4
    CENTER_CROP = 5
    RANDOM_CROP = 6
    FLIP_COLUMNS = 7
    FLIP_ROWS = 8
    JITTER = 9
    GREY = 10
    KERNEL_BLUR = 11
    BOX_BLUR = 12
    SOLARIZE = 13
    EQUALIZE = 14
    PAD_TO_MULTIPLE = 15
    LOOK_UP = 16
    DEBLUR = 17


class CropDraws(IntEnum):
    BOTH_UNLESS_EXACT = 0
    EACH_UNLESS_EXACT = 1
    ALWAYS = 2


FILTERS = ("bilinear", "bicubic", "lanczos")
MAY_RESIZE_DOWN_FIRST = 4
PADDINGS = ("constant", "edge", "reflect", "symmetric")


class Op(NamedTuple):
    code: Code
    arguments: tuple[float | None, ...] = ()  # None reaches the core as NaN
    table: bytes | None = None


class Form(NamedTuple):
    """The type of one output."""

    kind: type[Any]  # a Pillow image, a tensor, or torchvision's Image
    dtype: torch.dtype
    grey_level: float = 1  # the largest change that one step of a byte makes

    def of(self, planes: torch.Tensor) -> Any:
        """(3, h, w) -> what the transform would have given"""
        if self.kind is Image.Image:
            return Image.merge("RGB", [Image.fromarray(plane) for plane in planes.numpy()])
        return tv_tensors.Image(planes) if self.kind is tv_tensors.Image else planes


class Layout(Enum):
    """How a transform's result holds the outputs."""

    ONE = auto()
    VIEWS = auto()  # a list
    PAIR = auto()  # a tuple
    DEBLUR = auto()  # (blur, sharp or False, pad_width)
    DEBLUR_PYRAMID = auto()  # the same, with a list of levels for each image


@dataclass(frozen=True)
class Program:
    ops: tuple[Op, ...]
    forms: tuple[Form, ...]
    layout: Layout
    sources: int = 1

    @cached_property
    def c_ops(self) -> Any:
        ops = (COp * len(self.ops))()
        for to, op in zip(ops, self.ops, strict=True):
            to.code, to.table = op.code, op.table
            for number, argument in enumerate(op.arguments):
                to.arguments[number] = float("nan") if argument is None else argument
        return ops

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.ops, self.forms, self.layout, self.sources)

    @cached_property
    def reports_padding(self) -> bool:
        """Whether a result holds more than its pixels tell."""
        return any(op.code == Code.PAD_TO_MULTIPLE for op in self.ops)

    def result(self, outputs: Sequence[torch.Tensor], source: Shape = (0, 0)) -> Any:
        """What the transform gives for one sample. `source` matters if it reports padding."""
        pad_width: Any = 0
        if self.reports_padding:
            _, height, width = outputs[0].shape
            pad_width = ((0, height - source[0]), (0, width - source[1]), (0, 0))
        images = [form.of(output) for form, output in zip(self.forms, outputs, strict=True)]
        return self._arrange(images, False, pad_width)

    def collated(self, outputs: list[torch.Tensor]) -> Any:
        """What `default_collate` makes of a batch's results."""
        zeros = torch.zeros(len(outputs[0]), dtype=torch.int64, device="cpu")
        return self._arrange(outputs, zeros.bool(), zeros)

    def _arrange(self, images: list[Any], no_sharp: Any, pad_width: Any) -> Any:
        if self.layout is Layout.ONE:
            return images[0]
        if self.layout is Layout.VIEWS:
            return list(images)
        if self.layout is Layout.PAIR:
            return tuple(images)
        if self.layout is Layout.DEBLUR_PYRAMID:
            levels = len(images) // self.sources
            images = [images[first : first + levels] for first in range(0, len(images), levels)]
        return images[0], images[1] if self.sources == 2 else no_sharp, pad_width


def images_in(result: Any) -> Iterator[Any]:
    """The outputs within a result, in their order."""
    if isinstance(result, list | tuple):
        for part in result:
            yield from images_in(part)
    elif isinstance(result, torch.Tensor | Image.Image):
        yield result


def skip_draws(count: int) -> None:
    """Move torch's generator on as far as the core's went."""
    if count:
        torch.rand(count, dtype=torch.float32, device="cpu")
