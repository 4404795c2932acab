"""Saying what keeps a transform from being compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_LONGEST_SIDE = 1 << 16


class Unrecognised(Exception):
    """Its message says what is in the way."""


class UnrecognisedPart(Unrecognised):
    """Of a step that holds others."""

    def __init__(self, part: Any) -> None:
        super().__init__(f"{name_of(part)} inside")
        self.part = part


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unrecognised(otherwise)


def side(value: Any, least: int = 1) -> int:
    is_whole = type(value) is int or isinstance(value, np.integer)
    need(is_whole and least <= value <= _LONGEST_SIDE, f"a size of {value!r}")
    return int(value)


def span(bounds: Sequence[float], least: float, most: float = 1e4) -> tuple[float, float]:
    low, high = map(float, bounds)
    need(least <= low <= high <= most, f"a range of {bounds!r}")
    return low, high


def name_of(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))
