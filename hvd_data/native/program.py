"""A recognised transform: its views for the core, and how their outputs make up its result."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision import tv_tensors

from hvd_data.native.numbers import Number
from hvd_data.native.ops import Lowered, Op, Struct, parts_of, struct

Shape = tuple[int, int]  # height, width
Allocate = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], torch.Tensor]

LIBRARIES = ("python", "numpy", "torch")


class Form(NamedTuple):
    """The type of one output."""

    kind: type[Any]  # a Pillow image, a tensor, or torchvision's Image or Mask
    dtype: torch.dtype
    grey_level: float = 1  # the largest change that one step of a byte makes
    channels: int | None = 3  # a mask has no such axis
    channels_last: bool = False

    def empty(self, allocate: Allocate, shape: Shape, *batch: int) -> torch.Tensor:
        """(*batch, channels, h, w)"""
        height, width = shape
        sizes: tuple[int, ...] = shape
        strides: tuple[int, ...] = (width, 1)
        if (channels := self.channels) is not None:
            sizes = (channels, *shape)
            planar = (height * width, width, 1)
            strides = (1, width * channels, channels) if self.channels_last else planar
        return allocate((*batch, *sizes), (math.prod(sizes),) * len(batch) + strides, self.dtype)

    def of(self, output: torch.Tensor) -> Any:
        """What the transform would have given."""
        if self.kind is Image.Image:
            return _pillow_image(output.numpy())
        return output if self.kind is torch.Tensor else output.as_subclass(self.kind)


def _pillow_image(planes: Any) -> Image.Image:
    channels, height, width = planes.shape
    if channels == 3 and (pixels := planes.transpose(1, 2, 0)).flags.c_contiguous:
        return Image.frombytes("RGB", (width, height), pixels)
    bands = [Image.frombytes("L", (width, height), np.ascontiguousarray(one)) for one in planes]
    return bands[0] if channels == 1 else Image.merge("RGB", bands)


PILLOW = Form(Image.Image, torch.uint8)
_PILLOW_FORMS = {"RGB": PILLOW, "L": PILLOW._replace(channels=1)}


def form_of(image: Any) -> Form | None:
    """None for anything that the core cannot take as its input."""
    if isinstance(image, Image.Image):
        return _PILLOW_FORMS.get(image.mode) if image.width and image.height else None
    if type(image) not in (torch.Tensor, tv_tensors.Image) or image.dtype != torch.uint8:
        return None
    fits = image.is_cpu and image.ndim == 3 and len(image) == 3 and image.numel()
    return Form(type(image), torch.uint8) if fits else None


@dataclass(frozen=True)
class Packaging:
    """How a transform's result holds the outputs: by default, it is the only one."""

    container: type[Any] | None = None

    @property
    def is_collatable(self) -> bool:
        """False where a result holds more than its pixels tell."""
        return True

    def result(self, images: list[Any], source: Shape) -> Any:
        return images[0] if self.container is None else self.container(images)

    def collated(self, outputs: list[torch.Tensor]) -> Any:
        """What `default_collate` makes of a batch's results."""
        return self.result(outputs, (0, 0))


def view(ops: Sequence[Op], ending: Struct, source: int = 0) -> Struct:
    """A second source gets the draws of the first."""
    return struct(source=source, repeats_draws=source > 0, ops=ops, ending=ending)


@dataclass(frozen=True)
class Program:
    views: tuple[Struct, ...]
    forms: tuple[Form, ...]  # of the outputs
    packaging: Packaging

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.views, self.forms, self.packaging)

    @cached_property
    def lowered(self) -> Lowered:
        return Lowered("ViewProgram", self.views)

    @cached_property
    def sources(self) -> int:
        return 1 + int(max(one["source"] for one in self.views))

    @cached_property
    def draws_from(self) -> tuple[bool, ...]:
        """For each of `LIBRARIES`."""
        used = {"torch"} | {
            part.formula.partition("_")[0]
            if isinstance(part, Number)
            else dict(part.arguments.fields).get("library")
            for part in parts_of(self.views)
        }
        return tuple(library in used for library in LIBRARIES)

    def result(self, outputs: Sequence[torch.Tensor], source: Shape = (0, 0)) -> Any:
        """What the transform gives for one sample, whose image had the shape `source`."""
        images = [form.of(output) for form, output in zip(self.forms, outputs, strict=True)]
        return self.packaging.result(images, source)

    def in_channels_last(self) -> "Program":
        """The same values in that memory format, where they come from a table."""
        endings = [one["ending"] for one in self.views]
        if any(ending["writing"] == "pyramid" for ending in endings):
            return self
        views = [
            one.replace(ending=ending.replace(channels_last=True))
            for one, ending in zip(self.views, endings, strict=True)
        ]
        forms = [form._replace(channels_last=True) for form in self.forms]
        return replace(self, views=tuple(views), forms=tuple(forms))


def images_in(result: Any) -> Iterator[Any]:
    """The outputs within a result, in their order."""
    if isinstance(result, list | tuple):
        for part in result:
            yield from images_in(part)
    elif isinstance(result, torch.Tensor | Image.Image):
        yield result
