"""torchvision's AutoAugment, RandAugment and TrivialAugmentWide."""

from typing import Any

import numpy as np
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data.native.numbers import (
    HEIGHT,
    TORCH_RAND,
    WIDTH,
    Number,
    Value,
    as_number,
    calculate,
    pick,
    torch_below,
    truncated,
    variable,
)
from hvd_data.native.ops import Op, choose, let, op, when
from hvd_data.vision.compiler.obstacles import need, side
from hvd_data.vision.compiler.steps import is_v2
from hvd_data.vision.compiler.translations.colour import recolour, solarize_threshold
from hvd_data.vision.compiler.translations.registry import Subject, translates
from hvd_data.vision.compiler.translations.warps import sampling_of, sheared, shifted

_FACTORS = {
    "Brightness": "brightness",
    "Color": "saturation",
    "Contrast": "contrast",
    "Sharpness": "sharpness",
}
_OTHERS = ("Posterize", "Solarize", "AutoContrast", "Equalize", "Invert")
_PROBE_SIDE = 1 << 20  # a power of two, so that dividing by it loses nothing
_MOST_OPS = 64


class _Space:
    """A transform's operations, with the magnitudes that it gives them itself."""

    def __init__(self, transform: Any, subject: Subject, bins: int) -> None:
        self._subject, self._how = subject, sampling_of(transform, subject)
        self._is_v2 = is_v2(transform)
        self._tables = _magnitudes(transform, bins, _PROBE_SIDE)
        self._on_a_pixel = _magnitudes(transform, bins, 1)
        self.names = list(self._tables)

    def bins(self, name: str) -> int:
        return len(self._tables[name][0])

    def apply(self, name: str, level: Number | int, negates: Number) -> list[Op]:
        """`level` and `negates` are drawn only by the operations that have use for them."""
        table, is_signed = self._tables[name]
        follows_size = table != self._on_a_pixel[name][0]
        if name == "Solarize":
            scale = 255 if self._is_v2 else 1
            table = [solarize_threshold(value * scale, self._subject) for value in table]
        magnitude = as_number(0)
        if table:
            magnitude = (
                pick(level, *table) if isinstance(level, Number) else as_number(table[level])
            )
        if is_signed:
            magnitude = magnitude * pick(negates, 1, -1)
        axis = name[-1].lower()
        if name in ("ShearX", "ShearY"):
            return [sheared(axis, magnitude, self._how)]
        if name in ("TranslateX", "TranslateY"):
            length = WIDTH if axis == "x" else HEIGHT
            scaled = calculate("truncate_surely", magnitude / _PROBE_SIDE * length)
            return [shifted(axis, -(scaled if follows_size else truncated(magnitude)), self._how)]
        if name == "Rotate":
            return [op("rotate", degrees=magnitude, sampling=self._how)]
        if name in _FACTORS:
            return [recolour(_FACTORS[name], self._subject, 1 + magnitude)]
        need(name == "Identity" or name in _OTHERS, f"the operation {name}")
        return [] if name == "Identity" else [recolour(name.lower(), self._subject, magnitude)]


def _magnitudes(transform: Any, bins: int, length: int) -> dict[str, tuple[list[float], bool]]:
    if is_v2(transform):
        space = {
            name: (tabulate(bins, length, length), is_signed)
            for name, (tabulate, is_signed) in transform._AUGMENTATION_SPACE.items()
        }
    elif transform.__class__ is v1.TrivialAugmentWide:
        space = transform._augmentation_space(bins)
    else:
        space = transform._augmentation_space(bins, (length, length))
    return {
        name: ([] if table is None or not table.ndim else table.tolist(), is_signed)
        for name, (table, is_signed) in space.items()
    }


def _negates(transform: Any) -> Number:
    return TORCH_RAND <= 0.5 if is_v2(transform) else torch_below(2)


@translates(v1.RandAugment, v2.RandAugment)
def _rand_augment(transform: Any, subject: Subject) -> list[Op]:
    need(side(transform.num_ops, 0) <= _MOST_OPS, f"num_ops={transform.num_ops}")
    space = _Space(transform, subject, side(transform.num_magnitude_bins, 2))
    level = side(transform.magnitude, 0)
    branches = [space.apply(name, level, _negates(transform)) for name in space.names]
    return [choose(torch_below(len(branches)), branches)] * int(transform.num_ops)


@translates(v1.TrivialAugmentWide, v2.TrivialAugmentWide)
def _trivial_augment(transform: Any, subject: Subject) -> list[Op]:
    space = _Space(transform, subject, side(transform.num_magnitude_bins, 2))
    branches = [
        space.apply(name, torch_below(space.bins(name)), _negates(transform))
        for name in space.names
    ]
    return [choose(torch_below(len(branches)), branches)]


@translates(v1.AutoAugment, v2.AutoAugment)
def _auto_augment(transform: Any, subject: Subject) -> list[Op]:
    space = _Space(transform, subject, 10)
    policies = transform._policies if is_v2(transform) else transform.policies
    # v1 makes all its draws first, and v2 each where it is needed.
    drawn_first = [TORCH_RAND, TORCH_RAND, torch_below(2), torch_below(2)]
    draws = [] if is_v2(transform) else [let(variable(n), one) for n, one in enumerate(drawn_first)]

    def stage(place: int, name: str, p: float, level: int | None) -> Op:
        need(place < 2 and (level is not None or not space.bins(name)), "a policy of its own")
        chance: Value = float(np.float32(p))
        if is_v2(transform):
            return when(chance >= TORCH_RAND, *space.apply(name, level or 0, _negates(transform)))
        negates = 1 - variable(2 + place)
        return when(variable(place) <= chance, *space.apply(name, level or 0, negates))

    branches = [[*draws, *(stage(n, *one) for n, one in enumerate(policy))] for policy in policies]
    return [choose(torch_below(len(branches)), branches)]
