"""What a dataset holds: its settings, its transforms and the datasets inside it."""

import argparse
import collections
import contextlib
import dataclasses
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_MOST_OBJECTS = 20_000
_MOST_ITEMS = 256  # of one list or array, evenly spaced
# Their code holds nothing of the user's. A class from exec() claims to be of "builtins".
_LIBRARIES = {"albumentations", "hvd_data", "numpy", "PIL", "torch", "torchvision"}
_LIBRARIES |= sys.stdlib_module_names - {"builtins"}
_PLAIN = (type(None), bool, int, float, str, bytes, range)


def reachable(dataset: Any) -> Iterator[Any]:
    """What a dataset's attributes, classes and code refer to, the nearest first."""
    return _walk([dataset], _all_parts)


class Snapshot:
    """Equal to a later one of the same objects, unless something in them has been changed."""

    def __init__(self, *roots: Any) -> None:
        self._objects = list(_walk(roots, _parts))  # held, so that no other takes their addresses
        self._traits = list(map(_traits, self._objects))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._traits == other._traits


def _walk(roots: Iterable[Any], parts: Callable[[Any], list[Any]]) -> Iterator[Any]:
    waiting, seen = collections.deque(roots), {}
    for _ in range(_MOST_OBJECTS):
        if not waiting:
            return
        value = waiting.popleft()
        try:
            if not isinstance(value, _PLAIN) and id(value) not in seen:
                seen[id(value)] = value
                waiting.extend(parts(value))
        except Exception:  # a proxy that objects to being looked at
            continue
        yield value


def _all_parts(value: Any) -> list[Any]:
    if isinstance(value, types.FunctionType):
        return _variables(value)
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_users(value) else []
    if isinstance(value, types.ModuleType):
        return []
    return [*(_parts(value) or getattr(value, "__dict__", {}).values()), type(value)]


def _is_users(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] not in _LIBRARIES


def _variables(function: types.FunctionType) -> list[Any]:
    """The values of the closure, the defaults and the globals that a function names."""
    if not _is_users(function):
        return []
    found = [function.__globals__.get(name) for name in function.__code__.co_names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is empty
            found.append(cell.cell_contents)
    return [value for value in (*found, *(function.__defaults__ or ())) if value is not None]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value[:: _stride(len(value))])
    if isinstance(value, dict):
        return list(value.values())[:: _stride(len(value))]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__self__]
    if isinstance(value, types.FunctionType):
        return _variables(value)
    if isinstance(value, type | types.ModuleType | torch.Tensor):
        return []
    # Not into everything: a logger or a connection changes without changing the samples.
    is_settings = isinstance(value, argparse.Namespace | types.SimpleNamespace)
    is_dataset = hasattr(type(value), "__getitem__")
    if is_dataset or is_settings or callable(value) or dataclasses.is_dataclass(value):
        return list(getattr(value, "__dict__", {}).values())
    return []


def _traits(value: Any) -> Any:
    if isinstance(value, _PLAIN):
        return repr(value) if isinstance(value, float) else value  # nan differs from itself
    if isinstance(value, list | tuple | dict):
        return type(value), len(value)
    # Workers see changes to shared memory by themselves.
    if isinstance(value, np.ndarray) and value.flags.owndata:
        return id(value), _sampled(value)
    if type(value) is torch.Tensor and _is_plain_and_private(value):
        return id(value), _sampled(value.detach().numpy())
    return id(value)


def _is_plain_and_private(tensor: torch.Tensor) -> bool:
    common = tensor.dtype in (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8)
    return common and tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_shared()  # type: ignore[no-untyped-call]


def _sampled(array: NDArray[Any]) -> bytes:
    return array.flat[:: _stride(array.size)].tobytes()


def _stride(length: int) -> int:
    return max(1, length // _MOST_ITEMS)
