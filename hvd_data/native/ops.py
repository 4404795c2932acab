"""The ops of src/program.h, by name, and their way into its structs."""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hvd_data.native import core
from hvd_data.native.declarations import Field
from hvd_data.native.numbers import Number, Value, as_number


@dataclass(frozen=True)
class Struct:
    """The fields of a C struct, by name. An enum is its member's name; what is left out is 0."""

    fields: tuple[tuple[str, Any], ...]

    def __getitem__(self, name: str) -> Any:
        return dict(self.fields)[name]

    def replace(self, **changes: Any) -> "Struct":
        return struct(**{**dict(self.fields), **changes})


@dataclass(frozen=True)
class Op:
    code: str
    arguments: Struct


def struct(**fields: Any) -> Struct:
    return Struct(tuple((name, _frozen(value)) for name, value in fields.items()))


def op(code: str, **arguments: Any) -> Op:
    return Op(code, struct(**arguments))


def let(variable: Number, value: Value) -> Op:
    return op("let", variable=int(variable.value), value=value)


def choose(branch: Value, branches: Sequence[Sequence[Op]]) -> Op:
    return op("choose", branch=branch, branches=branches, count=len(branches))


def when(condition: Number, *ops: Op) -> Op:
    return choose(condition, [[], ops])


class FixedOp(NamedTuple):
    """An op that draws nothing, as the core's struct, beside the `arguments` that it points to."""

    op: Any
    arguments: Any


def fixed_op(code: str, *fields: Any) -> FixedOp:
    """From its struct's fields in their order, which is quick enough to do for each sample."""
    declared = core.declarations()
    kind = declared.types[_struct_name(code)]
    is_table = isinstance(fields[0], bytes)
    arguments = kind.from_buffer_copy(fields[0]) if is_table else kind(*fields)
    made = declared.types["Op"](declared.enums["Code"][code], ctypes.addressof(arguments))
    return FixedOp(made, arguments)


def constant(value: float) -> tuple[int, int, float]:
    """A `Number` among the fields of a `fixed_op`."""
    return enum("Formula", "constant"), 0, float(value)


def enum(kind: str, member: str) -> int:
    return core.declarations().enums[kind][member]


def _struct_name(code: str) -> str:
    return code.title().replace("_", "")


def parts_of(tree: Any) -> Iterator[Op | Number]:
    """Every op and formula in it."""
    if isinstance(tree, Op | Number):
        yield tree
        yield from parts_of(tree.arguments if isinstance(tree, Op) else tree.operands)
    elif isinstance(tree, Struct):
        yield from parts_of(tree.fields)
    elif isinstance(tree, tuple | list):
        for part in tree:
            yield from parts_of(part)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


class Lowered:
    """An array of structs for the core at `address`, with all that they point to."""

    def __init__(self, kind: str, values: Sequence[Struct]) -> None:
        self._declared = core.declarations()
        self._kept: list[Any] = []
        self.address = self._field(Field(kind, is_pointer=True, length=None), values)

    def _field(self, field: Field, value: Any) -> Any:
        if not field.is_pointer and field.length is None:
            return self._value(field.kind, value)
        element = self._declared.types[field.kind]
        if isinstance(value, bytes):
            array = (element * len(value)).from_buffer_copy(value)
        else:
            items = [self._value(field.kind, item) for item in value]
            array = (element * (field.length or len(items)))(*items)
        self._kept.append(array)
        return ctypes.addressof(array) if field.is_pointer else array

    def _value(self, kind: str, value: Any) -> Any:
        if kind in self._declared.enums:
            return self._declared.enums[kind][value]
        if kind not in self._declared.fields:
            return value
        if kind == "Op":
            arguments = Field(_struct_name(value.code), is_pointer=True, length=None)
            code = self._value("Code", value.code)
            return self._declared.types[kind](code, self._field(arguments, [value.arguments]))
        if kind == "Number":
            number = as_number(value)
            value = struct(**vars(number), count=len(number.operands))
        elif kind == "Block":
            value = struct(ops=value, count=len(value))
        elif kind == "Range":
            value = struct(least=value[0], most=value[1])
        fields = self._declared.fields[kind]
        lowered = {name: self._field(fields[name], part) for name, part in value.fields}
        return self._declared.types[kind](**lowered)
