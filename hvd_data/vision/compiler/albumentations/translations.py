"""A pipeline that ends in `ToTensorV2`, as a program for one image.

The program's Python and NumPy generators stand for the two that the pipeline's steps share.
"""

import copy
import itertools
import math
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from hvd_data.native.numbers import (
    HEIGHT,
    PYTHON_RANDOM,
    WIDTH,
    Number,
    Value,
    calculate,
    pick,
    python_below,
    truncated,
    variable,
)
from hvd_data.native.ops import Op, choose, let, op, struct, when
from hvd_data.native.program import Form, Packaging, Program, view
from hvd_data.vision.compiler.albumentations.steps import (
    AREA,
    FILTERS,
    QUARTER_TURNS,
    is_followed,
    name_of_step,
    normalising_table,
)
from hvd_data.vision.compiler.obstacles import Unrecognised, need, qualified_name_of, side, span

_ATTEMPTS = 10


def translate_pipeline(pipeline: Any) -> Program:
    need(is_followed(pipeline), "only the Compose of albumentations 2.0.8 is recognised")
    need(pipeline.p >= 1 and not pipeline.processors, "the pipeline has p= or bbox_params=")
    steps = list(pipeline.transforms)
    need(_takes_last(steps, "ToTensorV2"), "the pipeline does not end in ToTensorV2")
    normalise = _takes_last(steps, "Normalize")
    table = normalising_table(normalise) if normalise else b""
    need(table is not None, "Normalize depends on each picture")
    ops = [let(variable(0), PYTHON_RANDOM)]  # `Compose` draws whatever its `p`
    for step in steps:
        try:
            made = _TRANSLATIONS[name_of_step(step) or ""](step)
        except (Unrecognised, LookupError, TypeError, ValueError) as reason:
            raise Unrecognised(f"{qualified_name_of(step)} is not recognised as it is") from reason
        ops += made if step.p >= 1 else [when(step.p > PYTHON_RANDOM, *made)] * (step.p > 0)
    form = Form(torch.Tensor, torch.uint8)
    if table:
        grey_level = float(np.ptp(np.frombuffer(table, np.float32).reshape(3, -1), 1).max()) / 255
        form = Form(torch.Tensor, torch.float32, grey_level)
    layout = {"channels": 3, "element_bytes": form.dtype.itemsize}
    ending = struct(writing="look_up", table=table, entries=256 if table else 0, **layout)
    return Program((view(ops, ending),), (form,), Packaging())


def with_global_draws(pipeline: Any, image: Any) -> Any:
    """What the program is checked against."""
    own, twister = copy.deepcopy(pipeline), np.random.get_bit_generator()  # type: ignore[attr-defined]
    own.set_random_state(np.random.Generator(twister), random)
    return own(image=np.array(image))["image"]


def _takes_last(steps: list[Any], name: str) -> Any:
    return steps.pop() if steps and name_of_step(steps[-1]) == name and steps[-1].p >= 1 else None


def _uniform(least: Value, most: Value) -> Number:
    return least + calculate("subtract", most, least) * PYTHON_RANDOM


def _within(bounds: Sequence[float]) -> Number:
    return _uniform(*span(bounds, -1e4))


def _rounded(value: Value) -> Number:
    return calculate("round", value)


def _resize(step: Any, height: Value, width: Value) -> Op:
    need(step.interpolation != AREA and not step.area_for_downscale, "the area filter")
    scaling = struct(filter=FILTERS[step.interpolation])
    return op("resize", height=height, width=width, scaling=scaling)


def _crop(height: Value, width: Value, *, is_random: bool) -> Op:
    spare = HEIGHT - height, WIDTH - width
    top, left = (truncated((one + 1) * PYTHON_RANDOM if is_random else one / 2) for one in spare)
    return op("crop", top=top, left=left, height=height, width=width)


def _fits(height: Value, width: Value) -> Number:
    return (height <= HEIGHT) * (width <= WIDTH)


def _plain_crop(step: Any, *, is_random: bool) -> list[Op]:
    """A choice without a branch declines the sample, and the library then pads it or raises."""
    height, width = side(step.height), side(step.width)
    return [choose(1 - _fits(height, width), [[_crop(height, width, is_random=is_random)]])]


def _resized_crop(step: Any) -> list[Op]:
    area, ratio, height, width = map(variable, range(4))
    (least, most), (narrowest, widest) = span(step.scale, 0), span(step.ratio, 1e-4)
    own_ratio = WIDTH / HEIGHT
    ops = [
        let(height, pick(own_ratio < narrowest, HEIGHT, _rounded(WIDTH / narrowest))),
        let(width, pick(own_ratio > widest, WIDTH, _rounded(HEIGHT * widest))),
        _crop(height, width, is_random=False),
    ]
    for _ in range(_ATTEMPTS):
        is_found = _fits(height, width) * (height * width > 0)
        ops = [
            let(area, _uniform(HEIGHT * WIDTH * least, HEIGHT * WIDTH * most)),
            let(ratio, calculate("exp", _uniform(math.log(narrowest), math.log(widest)))),
            let(width, _rounded(calculate("sqrt", area * ratio))),
            let(height, _rounded(calculate("sqrt", area / ratio))),
            choose(is_found, [ops, [_crop(height, width, is_random=True)]]),
        ]
    return [*ops, _resize(step, *map(side, step.size))]


def _max_size(step: Any, *, of: str) -> list[Op]:
    sizes, scale = step.max_size, variable(0)
    size = (
        pick(python_below(len(sizes)), *sizes) if isinstance(sizes, list | tuple) else side(sizes)
    )
    sides = (calculate("most", 1, _rounded(one * scale)) for one in (HEIGHT, WIDTH))
    return [
        let(scale, calculate("divide", size, calculate(of, HEIGHT, WIDTH))),
        _resize(step, *sides),
    ]


def _mirrors(*ways: str) -> list[Op]:
    return [op("mirror", mirroring=way) for way in ways]


def _brightness_contrast(step: Any) -> list[Op]:
    need(step.brightness_by_max and not step.ensure_safe_range, "these arguments")
    factor, offset = 1 + _within(step.contrast_limit), _within(step.brightness_limit) * 255
    return [op("scale_bytes", factor=factor, offset=offset)]


def _hue_saturation_value(step: Any) -> list[Op]:
    shifts = list(map(variable, range(3)))
    limits = step.hue_shift_limit, step.sat_shift_limit, step.val_shift_limit
    need(any(map(any, limits)), "no shift")
    saturation, value = (
        pick(one < 0, _rounded(one), calculate("floor", one)) for one in shifts[1:]
    )
    draws = [let(shift, _within(bounds)) for shift, bounds in zip(shifts, limits, strict=True)]
    return [*draws, op("shift_hsv", hue=shifts[0], saturation=saturation, value=value)]


def _jitter(step: Any) -> list[Op]:
    names = "brightness", "contrast", "saturation", "hue"
    draws = [let(variable(n), _within(getattr(step, name))) for n, name in enumerate(names)]
    changes = [[op("recolour", adjustment=names[n], amount=variable(n))] for n in range(3)]
    changes.append([op("shift_hsv", hue=variable(3) * 180)] * any(step.hue))
    branches = []  # NumPy shuffles from the end
    for picks in itertools.product(range(4), range(3), range(2)):
        order = list(range(4))
        for last, other in zip((3, 2, 1), picks, strict=True):
            order[last], order[other] = order[other], order[last]
        branches.append([one for number in order for one in changes[number]])
    first, second, third = (calculate("numpy_below", count) for count in (4, 3, 2))
    return [*draws, choose((first * 3 + second) * 2 + third, branches)]


_TRANSLATIONS: dict[str, Callable[[Any], list[Op]]] = {
    "CenterCrop": partial(_plain_crop, is_random=False),
    "RandomCrop": partial(_plain_crop, is_random=True),
    "RandomResizedCrop": _resized_crop,
    "Resize": lambda step: [_resize(step, side(step.height), side(step.width))],
    "LongestMaxSize": partial(_max_size, of="most"),
    "SmallestMaxSize": partial(_max_size, of="least"),
    "HorizontalFlip": lambda _: _mirrors("columns"),
    "VerticalFlip": lambda _: _mirrors("rows"),
    "Transpose": lambda _: _mirrors("diagonal"),
    "RandomRotate90": lambda _: [
        choose(python_below(4), [_mirrors(*one) for one in QUARTER_TURNS])
    ],
    "RandomBrightnessContrast": _brightness_contrast,
    "HueSaturationValue": _hue_saturation_value,
    "ColorJitter": _jitter,
}
