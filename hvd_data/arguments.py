"""Checks of the arguments that many public functions share."""

import operator
from typing import Any


def whole_number(name: str, value: Any, minimum: int) -> int:
    """`value` as an int, or an error that shows it."""
    advice = f"{name}={value!r}: give a whole number, {minimum} or more"
    if isinstance(value, bool):
        raise TypeError(advice)
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(advice) from None
    if number < minimum:
        raise ValueError(advice)
    return number


def checked_seed(value: Any) -> int:
    advice = f"seed={value!r}: give a whole number of at most 64 bits, the same on every rank"
    try:
        seed = operator.index(value)
    except TypeError:
        raise TypeError(advice) from None
    if not -(2**63) <= seed < 2**64:
        raise ValueError(advice)
    return seed


def checked_index(index: int, length: int) -> int:
    """`index` as a plain, non-negative integer."""
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for {length} items")
    return index % length
