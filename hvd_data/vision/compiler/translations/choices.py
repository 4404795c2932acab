"""Transforms that hold others."""

import functools
import itertools
from typing import Any

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data.native.numbers import PYTHON_RANDOM, TORCH_RAND, calculate
from hvd_data.native.ops import Op, choose, when
from hvd_data.vision.compiler.obstacles import need
from hvd_data.vision.compiler.translations.registry import (
    Subject,
    torch_chance,
    translate_part,
    translates,
)


@translates(v1.RandomApply, v2.RandomApply)
def _random_apply(transform: Any, subject: Subject) -> list[Op]:
    ops = [op for part in transform.transforms for op in translate_part(part, subject)]
    if transform.__class__ is v1.RandomApply:
        return [when(float(np.float32(transform.p)) >= TORCH_RAND, *ops)]
    return [when(torch_chance(transform.p), *ops)]


@translates(v1.RandomChoice, v2.RandomChoice)
def _random_choice(transform: Any, subject: Subject) -> list[Op]:
    branches = [translate_part(part, subject) for part in transform.transforms]
    weights = [1] * len(branches) if transform.p is None else list(transform.p)
    are_sound = len(weights) == len(branches) and min(weights) >= 0 and 0 < sum(weights) < 1e30
    need(are_sound, f"p={transform.p!r}")
    if transform.__class__ is v2.RandomChoice:
        need(_torch_chooses_as_the_core_does(), f"the draws of torch {torch.__version__}")
        return [choose(calculate("torch_multinomial", *weights), branches)]
    *bounds, total = itertools.accumulate(weights)
    return [choose(calculate("rank", PYTHON_RANDOM * total, *bounds), branches)]


@functools.cache
def _torch_chooses_as_the_core_does() -> bool:
    """Older releases leave these draws to MKL. The self-check could miss a rare choice."""
    one, other = (torch.Generator().manual_seed(0) for _ in range(2))
    weights = torch.ones(64, dtype=torch.float32, device="cpu")
    winner = torch.multinomial(weights, 1, generator=one)
    draws = torch.rand(64, dtype=torch.float64, device="cpu", generator=other)
    return int(winner) == int(draws.argmin()) and torch.equal(one.get_state(), other.get_state())
