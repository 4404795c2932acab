"""Saying what keeps a transform from being compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hvd_data.libraries import TRUSTED_LIBRARIES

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
    """With its module, unless that is a library's: a script's own class may have the same name."""
    name = qualified_name_of(step)
    return name.rpartition(".")[2] if name.partition(".")[0] in TRUSTED_LIBRARIES else name


def qualified_name_of(step: Any) -> str:
    """As a script would import it."""
    code = step if hasattr(step, "__qualname__") else type(step)
    folders = dict.fromkeys(str(getattr(code, "__module__", "")).split("."))
    public = [name for name in folders if name == "__main__" or not name.startswith("_")]
    return ".".join([*public, str(getattr(step, "__name__", code.__name__))])
