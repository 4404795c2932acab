"""Changes of colour, and blurs."""

import itertools
import math
from typing import Any

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data.native.numbers import TORCH_RAND, Number, Value, torch_below, torch_uniform, variable
from hvd_data.native.ops import Op, choose, let, op, when
from hvd_data.vision.compiler.obstacles import need, side, span
from hvd_data.vision.compiler.steps import is_v2
from hvd_data.vision.compiler.translations.registry import Subject, torch_chance, translates
from hvd_data.vision.transforms.photometric import RandomRadiusBlur, RandomThresholdSolarize

WIDEST_BOX_BLUR = 100
_JITTERS = ("brightness", "contrast", "saturation", "hue")


def recolour(adjustment: str, subject: Subject, amount: Value = 0) -> Op:
    need(subject.is_bytes, "floating-point input; move it before the conversion")
    need(subject.is_pillow or subject.form.channels == 3, "a tensor of one channel")
    return op("recolour", adjustment=adjustment, amount=amount, as_tensor=not subject.is_pillow)


def solarize_threshold(threshold: float, subject: Subject) -> int:
    """The least byte that is inverted. A tensor is compared as float32."""
    need(subject.is_pillow or threshold <= 255, f"threshold={threshold}")
    return math.ceil(threshold if subject.is_pillow else np.float32(threshold))


def _sometimes(transform: Any, *ops: Op) -> list[Op]:
    return [when(torch_chance(transform.p, as_double=not is_v2(transform)), *ops)]


def _randperm(count: int) -> tuple[Number, list[list[int]]]:
    """The draws of `torch.randperm` as one number, and the order that each number stands for."""
    number = torch_below(count)
    for left in range(count - 1, 1, -1):
        number = number * left + torch_below(left)
    orders = []
    for draws in itertools.product(*map(range, range(count, 1, -1))):
        order = list(range(count))
        for place, draw in enumerate(draws):
            order[place], order[place + draw] = order[place + draw], order[place]
        orders.append(order)
    return number, orders


def _factor(transform: Any, name: str) -> Number:
    limits = (-0.5, 0.5) if name == "hue" else (0, 1e4)
    return torch_uniform(*span(getattr(transform, name), *limits))


@translates(v1.ColorJitter, v2.ColorJitter)
def _jitter(transform: Any, subject: Subject) -> list[Op]:
    number, orders = _randperm(len(_JITTERS))
    chosen = variable(len(_JITTERS))
    ops, changes = [let(chosen, number)], {}
    for place, name in enumerate(_JITTERS):
        if getattr(transform, name) is not None:
            ops.append(let(variable(place), _factor(transform, name)))
            changes[place] = recolour(name, subject, variable(place))
    return [*ops, choose(chosen, [[changes[n] for n in order if n in changes] for order in orders])]


@translates(v2.RandomChannelPermutation)
def _permute_channels(transform: Any, subject: Subject) -> list[Op]:
    # After normalising, each channel's table would have to move with it.
    need(subject.is_bytes and subject.form.channels == 3, "other than three channels of bytes")
    number, orders = _randperm(3)
    return [choose(number, [[op("reorder", channels=order)] for order in orders])]


@translates(v2.RandomPhotometricDistort)
def _distort(transform: Any, subject: Subject) -> list[Op]:
    draws, changes = [], []
    for place, name in enumerate(_JITTERS):
        applies, factor = variable(2 * place), variable(2 * place + 1)
        draws.append(let(applies, torch_chance(transform.p)))
        draws.append(when(applies, let(factor, _factor(transform, name))))
        changes.append(when(applies, recolour(name, subject, factor)))
    brightness, contrast, *colours = changes
    return [
        *draws,
        brightness,
        choose(torch_chance(0.5), [[*colours, contrast], [contrast, *colours]]),
        when(torch_chance(transform.p), *_permute_channels(transform, subject)),
    ]


@translates(v1.Grayscale, v2.Grayscale)
def _grey(transform: Any, subject: Subject) -> list[Op]:
    wanted = transform.num_output_channels
    need(wanted == subject.form.channels, f"num_output_channels={wanted}")
    return [recolour("grey", subject)]


@translates(v1.RandomGrayscale, v2.RandomGrayscale)
def _random_grey(transform: Any, subject: Subject) -> list[Op]:
    return [when(torch_chance(transform.p), recolour("grey", subject))]


@translates(v1.RandomSolarize, v2.RandomSolarize)
def _solarize(transform: Any, subject: Subject) -> list[Op]:
    threshold = solarize_threshold(transform.threshold, subject)
    return _sometimes(transform, recolour("solarize", subject, threshold))


@translates(v1.RandomPosterize, v2.RandomPosterize)
def _posterize(transform: Any, subject: Subject) -> list[Op]:
    need(side(transform.bits) <= 8, f"bits={transform.bits}")
    return _sometimes(transform, recolour("posterize", subject, transform.bits))


@translates(v1.RandomAdjustSharpness, v2.RandomAdjustSharpness)
def _sharpen(transform: Any, subject: Subject) -> list[Op]:
    factor, _ = span([transform.sharpness_factor] * 2, 0)
    return _sometimes(transform, recolour("sharpness", subject, factor))


@translates(v1.RandomEqualize, v2.RandomEqualize)
def _equalize(transform: Any, subject: Subject) -> list[Op]:
    return _sometimes(transform, recolour("equalize", subject))


@translates(v1.RandomInvert, v2.RandomInvert)
def _invert(transform: Any, subject: Subject) -> list[Op]:
    return _sometimes(transform, recolour("invert", subject))


@translates(v1.RandomAutocontrast, v2.RandomAutocontrast)
def _autocontrast(transform: Any, subject: Subject) -> list[Op]:
    return _sometimes(transform, recolour("autocontrast", subject))


@translates(v1.GaussianBlur, v2.GaussianBlur)
def _kernel_blur(transform: Any, subject: Subject) -> list[Op]:
    width, height = map(side, transform.kernel_size)
    need(width % 2 and height % 2, f"kernel_size={(width, height)}")
    sigma = torch_uniform(*span(transform.sigma, 1e-6))
    return [op("kernel_blur", height=height, width=width, sigma=sigma)]


@translates(RandomRadiusBlur)
def _box_blur(transform: Any, subject: Subject) -> list[Op]:
    need(subject.is_pillow, "a tensor")
    least, most = span((transform.min_radius, transform.max_radius), 0, WIDEST_BOX_BLUR)
    return _sometimes(transform, recolour("box_blur", subject, least + TORCH_RAND * (most - least)))


@translates(RandomThresholdSolarize)
def _drawn_solarize(transform: Any, subject: Subject) -> list[Op]:
    need(subject.is_pillow, "a tensor")
    return _sometimes(transform, recolour("solarize", subject, torch_below(256)))


@translates(torch.nn.Identity, v2.Identity)
def _nothing(transform: Any, subject: Subject) -> list[Op]:
    return []


@translates(v2.RGB)
def _to_rgb(transform: Any, subject: Subject) -> list[Op]:
    need(subject.form.channels == 3, "one channel")
    return []
