"""Random erasing, in torchvision's and timm's ways. The core does it after the conversions."""

from typing import Any, NamedTuple

import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data.native.numbers import PYTHON_RANDOM, python_below
from hvd_data.native.ops import Op, op, when
from hvd_data.vision.compiler.obstacles import need, side, span
from hvd_data.vision.compiler.steps import full_name, is_v2
from hvd_data.vision.compiler.translations.registry import torch_chance

_TIMM = "timm.data.random_erasing.RandomErasing"
_MOST_PATCHES = 64


class Erasure(NamedTuple):
    op: Op
    colour: list[float] | None  # None is noise


def is_erasing(step: Any) -> bool:
    return type(step) in (v1.RandomErasing, v2.RandomErasing) or full_name(type(step)) == _TIMM


def erasure(step: Any, entry: int) -> Erasure:
    """`entry` is where its colour will be in the table."""
    if full_name(type(step)) == _TIMM:
        return _timms(step, entry)
    value = step.value
    if isinstance(value, int | float):
        value = [value]
    colour = None if value is None or isinstance(value, str) else [float(one) for one in value]
    logs = step._log_ratio if is_v2(step) else torch.tensor(step.ratio).log()
    box = {"share": span(step.scale, 0), "log_ratio": span(logs.tolist(), -10, 10)}
    erase = op("erase", count=1, **box, library="torch", entry=entry, noise=colour is None)
    return Erasure(when(torch_chance(step.p), erase), colour)


def _timms(step: Any, entry: int) -> Erasure:
    need(not step.rand_color, "mode='rand'")
    need(str(step.device) == "cpu", f"device={step.device!r}")
    least, most = side(step.min_count), side(step.max_count)
    need(least <= most <= _MOST_PATCHES, f"max_count={most}")
    erase = op(
        "erase",
        count=least if least == most else python_below(most - least + 1) + least,
        share=span((step.min_area, step.max_area), 0),
        log_ratio=span(step.log_aspect_ratio, -10, 10),
        library="python",
        entry=entry,
        noise=bool(step.per_pixel),
    )
    colour = None if step.per_pixel else [0.0]
    return Erasure(when(float(step.probability) >= PYTHON_RANDOM, erase), colour)
