"""timm's transforms, known by name so that it need not be installed."""

import math
from typing import Any

from hvd_data.libraries import is_unpatched
from hvd_data.native.numbers import (
    HEIGHT,
    PYTHON_RANDOM,
    VARIABLE_COUNT,
    WIDTH,
    Number,
    Value,
    calculate,
    clamped,
    pick,
    python_below,
    truncated,
    variable,
)
from hvd_data.native.ops import Op, choose, let, op, when
from hvd_data.vision.compiler.obstacles import Unrecognised, need, side, span
from hvd_data.vision.compiler.translations.colour import recolour
from hvd_data.vision.compiler.translations.geometry import pillow_scaling, two_sides
from hvd_data.vision.compiler.translations.registry import Subject, translate_part, translates
from hvd_data.vision.compiler.translations.warps import sampling, sheared, shifted

_AUGMENT = "timm.data.auto_augment"
_FULL_LEVEL = 10
_AMOUNT = variable(0)
_ADJUSTMENTS = {
    **{name: name for name in ("brightness", "contrast", "sharpness", "equalize", "invert")},
    **{name: name for name in ("posterize", "solarize")},
    "auto_contrast": "autocontrast",
    "color": "saturation",
    "solarize_add": "lighten_shadows",
}


def _any_of(modes: Any, build: Any) -> Op:
    """timm draws among a list of filters, even a list of one."""
    if not isinstance(modes, list | tuple):
        single: Op = build(modes)
        return single
    return choose(python_below(len(modes)), [[build(mode)] for mode in modes])


@translates("timm.data.transforms.RandomResizedCropAndInterpolation")
def _resized_crop(transform: Any, subject: Subject) -> list[Op]:
    need(subject.is_pillow, "a tensor")
    ratio, sides = span(transform.ratio, 1e-4), two_sides(transform.size)
    box = {"share": span(transform.scale, 0), "log_ratio": [math.log(one) for one in ratio]}
    return [
        op("crop_area", **box, ratio=ratio, library="python"),
        _any_of(
            transform.interpolation,
            lambda mode: op("resize", **sides, scaling=pillow_scaling(mode, subject)),
        ),
    ]


@translates(f"{_AUGMENT}.RandAugment")
def _rand_augment(transform: Any, subject: Subject) -> list[Op]:
    need(transform.choice_weights is None, "weights")
    need(side(transform.num_layers, 0) < VARIABLE_COUNT, f"num_layers={transform.num_layers}")
    # The others could overwrite the choices, which are all drawn first.
    need(all(type(part).__name__ == "AugmentOp" for part in transform.ops), "ops of its own")
    branches = [translate_part(part, subject) for part in transform.ops]
    choices = [variable(1 + layer) for layer in range(transform.num_layers)]
    draws = [let(choice, calculate("numpy_below", len(branches))) for choice in choices]
    return [*draws, *(choose(choice, branches) for choice in choices)]


@translates(f"{_AUGMENT}.AutoAugment")
def _auto_augment(transform: Any, subject: Subject) -> list[Op]:
    branches = [
        [one for part in policy for one in translate_part(part, subject)]
        for policy in transform.policy
    ]
    return [choose(python_below(len(branches)), branches)]


@translates(f"{_AUGMENT}.AugmentOp")
def _augment_op(transform: Any, subject: Subject) -> list[Op]:
    need(subject.is_pillow and subject.form.channels == 3, "other than an RGB Pillow image")
    level: Value = float(transform.magnitude)
    if transform.magnitude_std == math.inf:
        level = PYTHON_RANDOM * level
    elif transform.magnitude_std > 0:
        level = Number("python_gauss") * float(transform.magnitude_std) + level
    share = clamped(level, 0, transform.magnitude_max or _FULL_LEVEL) / _FULL_LEVEL
    amount = share if transform.level_fn is None else _amount(transform, share)
    ops = [let(_AMOUNT, amount), _operation(transform, subject)]
    return [when(float(transform.prob) >= PYTHON_RANDOM, *ops)] if transform.prob < 1 else ops


def _name_of(function: Any) -> str:
    need(is_unpatched(function), "a function of its own")
    return str(function.__name__)


def _amount(transform: Any, share: Number) -> Number:
    """What the op's `level_fn` makes of a share of the full level."""
    sign, settings = pick(PYTHON_RANDOM <= 0.5, -1, 1), transform.hparams
    threshold = calculate("least", 256, truncated(share * 256))
    amounts = {
        "rotate": share * 30 * sign,
        "enhance": share * 1.8 + 0.1,
        "enhance_increasing": calculate("most", 0.1, 1 + share * 0.9 * sign),
        "shear": share * 0.3 * sign,
        "translate_rel": share * float(settings.get("translate_pct", 0.45)) * sign,
        "posterize": truncated(share * 4),
        "posterize_increasing": 4 - truncated(share * 4),
        "posterize_original": truncated(share * 4) + 4,
        "solarize": threshold,
        "solarize_increasing": 256 - threshold,
        "solarize_add": calculate("least", 128, truncated(share * 110)),
    }
    name = _name_of(transform.level_fn).removeprefix("_").removesuffix("_level_to_arg")
    if name == "translate_abs":
        return share * float(settings["translate_const"]) * sign
    return amounts[name]


def _operation(transform: Any, subject: Subject) -> Op:
    name, settings = _name_of(transform.aug_fn), transform.kwargs
    if name in _ADJUSTMENTS:
        return recolour(_ADJUSTMENTS[name], subject, _AMOUNT)
    need(settings.keys() == {"fillcolor", "resample"}, f"the settings {list(settings)}")
    # Pillow takes a single number for a packed colour.
    need(isinstance(settings["fillcolor"], tuple), f"the fill {settings['fillcolor']!r}")

    def warp(mode: Any) -> Op:
        how = sampling(mode, settings["fillcolor"], subject)
        match name.split("_"):
            case ["rotate"]:
                return op("rotate", degrees=_AMOUNT, sampling=how)
            case ["shear", axis]:
                return sheared(axis, _AMOUNT, how)
            case ["translate", axis, "abs"]:
                return shifted(axis, _AMOUNT, how)
            case ["translate", axis, "rel"]:
                return shifted(axis, _AMOUNT * (WIDTH if axis == "x" else HEIGHT), how)
        raise Unrecognised(name)

    return _any_of(settings["resample"], warp)
