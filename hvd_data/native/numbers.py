"""Formulas that the core works out for each sample. They read as the Python that they stand for."""

from dataclasses import dataclass
from typing import TypeAlias

Value: TypeAlias = "Number | float"


@dataclass(frozen=True)
class Number:
    """`formula` names a member of `Formula` in src/program.h. Each use of a draw draws anew."""

    formula: str
    operands: tuple["Number", ...] = ()
    value: float = 0.0

    def __add__(self, other: Value) -> "Number":
        return calculate("add", self, other)

    def __sub__(self, other: Value) -> "Number":
        return calculate("subtract", self, other)

    def __rsub__(self, other: float) -> "Number":
        return calculate("subtract", other, self)

    def __mul__(self, other: Value) -> "Number":
        return calculate("multiply", self, other)

    def __truediv__(self, other: Value) -> "Number":
        return calculate("divide", self, other)

    def __neg__(self) -> "Number":
        return self * -1

    def __lt__(self, other: Value) -> "Number":
        return calculate("less", self, other)

    def __le__(self, other: Value) -> "Number":
        return calculate("less_or_equal", self, other)

    def __gt__(self, other: Value) -> "Number":
        return calculate("less", other, self)

    def __ge__(self, other: Value) -> "Number":
        return calculate("less_or_equal", other, self)

    __radd__, __rmul__ = __add__, __mul__


def as_number(value: Value) -> Number:
    return value if isinstance(value, Number) else Number("constant", value=float(value))


def calculate(formula: str, *operands: Value) -> Number:
    return Number(formula, tuple(map(as_number, operands)))


def variable(number: int) -> Number:
    return Number("variable", value=number)


def pick(index: Value, *options: Value) -> Number:
    """`options[index]`; the others are not worked out."""
    return calculate("pick", index, *options)


def truncated(value: Value) -> Number:
    return calculate("truncate", value)


def clamped(value: Value, least: float, most: float) -> Number:
    return calculate("most", least, calculate("least", value, most))


def torch_uniform(least: Value, most: Value) -> Number:
    return calculate("torch_uniform", least, most)


def torch_below(count: Value) -> Number:
    return calculate("torch_below", count)


def python_below(count: Value) -> Number:
    return calculate("python_below", count)


HEIGHT, WIDTH = Number("height"), Number("width")
TORCH_RAND, PYTHON_RANDOM = Number("torch_rand"), Number("python_random")
VARIABLE_COUNT = 16
