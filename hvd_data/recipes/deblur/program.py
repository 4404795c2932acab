"""`DeblurTransform` in the core's general ops."""

import math
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import torch

from hvd_data.native.numbers import HEIGHT, TORCH_RAND, WIDTH, Number, calculate, torch_below
from hvd_data.native.ops import Op, choose, op, struct, when
from hvd_data.native.program import Form, Packaging, Program, Shape, view
from hvd_data.vision.compiler.obstacles import need, side

CHANNEL_ORDERS = tuple(permutations(range(3)))
NOISE_SIGMA_SPREAD = 2.0


@dataclass(frozen=True)
class _Triple(Packaging):
    """`(blur, sharp or False, pad_width)`, where each image may be a list of levels."""

    sources: int = 2
    has_levels: bool = False
    is_padded: bool = False

    @property
    def is_collatable(self) -> bool:
        return not self.is_padded

    def result(self, images: list[Any], source: Shape) -> Any:
        _, height, width = images[0].shape
        padding = ((0, height - source[0]), (0, width - source[1]), (0, 0))
        return self._arranged(images, False, padding if self.is_padded else 0)

    def collated(self, outputs: list[torch.Tensor]) -> Any:
        zeros = torch.zeros(len(outputs[0]), dtype=torch.int64, device="cpu")
        return self._arranged(outputs, zeros.bool(), zeros)

    def _arranged(self, images: list[Any], no_sharp: Any, pad_width: Any) -> Any:
        if self.has_levels:
            levels = len(images) // self.sources
            images = [images[first : first + levels] for first in range(0, len(images), levels)]
        return images[0], images[1] if self.sources == 2 else no_sharp, pad_width


def deblur_program(transform: Any, sources: int) -> Program:
    patch, multiple, levels = transform.patch_size, transform.pad_multiple, transform.pyramid_levels
    need(multiple is None or sources == 1, "only the blurred image of a pair is padded")
    need(multiple is None or not transform.augment, "padding is followed by augmentation")
    need(transform.rgb_range > 0, f"rgb_range is {transform.rgb_range}")
    ops = []
    if patch is not None:
        ops.append(op("random_crop", height=side(patch), width=side(patch), draws="always"))
    if multiple is not None:
        right, bottom = (_lacking(length, side(multiple)) for length in (WIDTH, HEIGHT))
        ops.append(op("pad", right=right, bottom=bottom, border=struct(mode="edge")))
    noise = []
    if transform.augment:
        ops += _augmentation()
        noise.append(op("add_noise", sigma=_noise_sigma(), seed=torch_below(1 << 24)))
    count = 1 if levels is None else side(levels)
    ending = struct(writing="pyramid", levels=count, divisor=255 / transform.rgb_range)
    views = view([*ops, *noise], ending), view(ops, ending, source=1)
    forms = (Form(torch.Tensor, torch.float32, transform.rgb_range / 255),) * (count * sources)
    packaging = _Triple(None, sources, levels is not None, multiple is not None)
    return Program(views[:sources], forms, packaging)


def _lacking(length: Number, multiple: int) -> Number:
    return -calculate("floor", -length / multiple) * multiple - length


def _augmentation() -> list[Op]:
    mirrors = [op("mirror", mirroring=axis) for axis in ("columns", "rows", "diagonal")]
    orders = [[op("reorder", channels=order)] for order in CHANNEL_ORDERS]
    return [
        *(when(TORCH_RAND < 0.5, mirror) for mirror in mirrors),
        choose(calculate("floor", TORCH_RAND * len(orders)), orders),
        op("scale_saturation", factor=0.5 + TORCH_RAND),
    ]


def _noise_sigma() -> Number:
    radius = calculate("sqrt", -2 * calculate("log", 1 - TORCH_RAND))
    return NOISE_SIGMA_SPREAD * (radius * calculate("cos", 2 * math.pi * TORCH_RAND))
