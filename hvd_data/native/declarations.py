"""ctypes structures, made from the C++ declarations that the core carries (see src/shared.h)."""

import ctypes
import re
from typing import Any, NamedTuple

_ENUM = re.compile(r"enum class (\w+) \{(.*?)\}")
_STRUCT = re.compile(r"struct (\w+) \{(.*?)\}")
_FIELDS = re.compile(r"(?:const )?(\w+)(\*?) ([^;]+);")
_NAME = re.compile(r"(\w+)(?:\[(\d+)\])?")
_NUMBERS = ("bool", "char", "double", "int", "int64_t", "uint8_t", "uint32_t", "uint64_t")


class Field(NamedTuple):
    kind: str
    is_pointer: bool
    length: int | None  # of an array


class Declarations:
    def __init__(self, text: str) -> None:
        self.enums = {
            name: {_snake_case(member): n for n, member in enumerate(re.findall(r"k(\w+)", body))}
            for name, body in _ENUM.findall(text)
        }
        self.types: dict[str, Any] = dict.fromkeys(self.enums, ctypes.c_int)
        self.types |= {name: getattr(ctypes, f"c_{name.removesuffix('_t')}") for name in _NUMBERS}
        self.fields: dict[str, dict[str, Field]] = {}
        for name, body in _STRUCT.findall(text):
            self.fields[name] = fields = {
                field: Field(kind, bool(star), int(length) if length else None)
                for kind, star, names in _FIELDS.findall(body)
                for field, length in _NAME.findall(names)
            }
            layout = [(field, self._type_of(about)) for field, about in fields.items()]
            # Without slots, a misspelt field would be taken silently.
            self.types[name] = type(
                name, (ctypes.Structure,), {"_fields_": layout, "__slots__": ()}
            )

    def _type_of(self, field: Field) -> Any:
        element: Any = ctypes.c_void_p if field.is_pointer else self.types[field.kind]
        return element if field.length is None else element * field.length


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
