"""What an object of the user's holds, through its attributes, its classes and their code."""

import collections
import contextlib
import dis
import functools
import gc
import logging
import os
import pickle
import re
import sys
import types
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

_MOST_OBJECTS = 100_000
_MOST_FUNCTIONS = 1000  # further on lie the insides of libraries that are not listed here
_MOST_ITEMS = 4096  # of one container
_MOST_ROWS = 64  # of one that seems to hold the samples themselves
# Their code holds nothing of the user's. A class from exec() claims to be of "builtins".
_LIBRARIES = {
    *("albumentations", "cv2", "datasets", "fsspec", "hvd_data", "numpy", "pandas", "PIL"),
    *("pyarrow", "pytest", "scipy", "skimage", "timm", "torch", "torchvision", "transformers"),
    *("aiohttp", "boto3", "botocore", "httpx", "huggingface_hub", "requests", "s3fs", "tqdm"),
    *(sys.stdlib_module_names - {"builtins"}),
}
_DEFINED_IN_PYTHON = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_PLAIN = (type(None), bool, int, float, str, bytes, range)
_ROWS = (*_PLAIN, tuple, list, dict, np.ndarray, np.generic, torch.Tensor, os.PathLike)
_OPAQUE = (
    *(types.ModuleType, types.CodeType, types.FrameType, types.GeneratorType, logging.Logger),
    *(np.ndarray, torch.Tensor, os.PathLike),
)


def reachable(root: Any, apart_from: Any = None) -> Iterator[Any]:
    """The nearest first. Of a long list of samples, only the first few are looked at."""
    waiting, seen = collections.deque([root]), {id(apart_from): apart_from}
    functions = 0
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if issubclass(type(value), _PLAIN) or id(value) in seen:
            continue
        seen[id(value)] = value  # held, so that no other takes its address
        if type(value) is types.FunctionType and _is_users(value.__module__):
            functions += 1
            if functions > _MOST_FUNCTIONS:
                continue
        with contextlib.suppress(Exception):  # a proxy that objects to being looked at
            waiting.extend(_some_items(value))
            waiting.extend(_attributes(value))
        yield value


def mentions(root: Any, names: re.Pattern[str]) -> bool:
    """Whether any of the user's code that it holds uses such a name."""
    functions = (one for one in reachable(root) if isinstance(one, types.FunctionType))
    return any(
        _is_users(one.__module__) and any(map(names.search, _names_in(one.__code__)[1]))
        for one in functions
    )


def checksum(*roots: Any) -> object:
    """Equal to a later one, unless something that the roots hold has changed. It reads it all."""
    sink = _Checksum()
    try:
        _Summariser(sink, protocol=5).dump(roots)
    except Exception:
        return object()  # nothing vouches for them
    return sink.value


class _Checksum:
    value = 0

    def write(self, data: Any) -> None:
        self.value = zlib.crc32(data, self.value)


class _Summariser(pickle.Pickler):
    """pickle goes through long lists at the speed of C. What it writes here is never read."""

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        is_container = isinstance(value, list | tuple | dict)
        items = list(value.items() if isinstance(value, dict) else value) if is_container else []
        return tuple, (), [id(type(value)), _elements(value), *items, *_attributes(value)]


def _elements(value: Any) -> Any:
    """Of an array, or of another value that has no attributes to tell it by."""
    if type(value) is torch.Tensor and value.is_cpu and value.layout is torch.strided:
        if value.is_shared():  # type: ignore[no-untyped-call]
            return id(value)  # workers see changes to it by themselves
        return id(value), zlib.crc32(value.detach().reshape(-1).view(torch.uint8).numpy().data)
    if isinstance(value, np.ndarray) and not isinstance(value, np.memmap):
        if value.dtype.hasobject:
            return value.tolist()
        return value.shape, zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    return repr(value) if isinstance(value, np.generic) else id(value)


def _some_items(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple | dict):
        return []
    items = list(islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS))
    is_long = len(items) > _MOST_ROWS and type(items[0]) is type(items[-1])
    return items[:_MOST_ROWS] if is_long and isinstance(items[0], _ROWS) else items


def _attributes(value: Any) -> list[Any]:
    if isinstance(value, types.FunctionType):
        return _variables(value) if _is_users(value.__module__) else []
    if isinstance(value, type):
        members = [member for name, member in vars(value).items() if name != "__init__"]
        is_users = _is_users(value.__module__) and value.__flags__ & _DEFINED_IN_PYTHON
        return [*members, *value.__bases__] if is_users else []
    is_ours = type(value).__module__.startswith("hvd_data.")
    if isinstance(value, _OPAQUE) or (
        is_ours and not (isinstance(value, Dataset) or callable(value))
    ):
        return []
    if (own := getattr(value, "__dict__", None)) or isinstance(value, list | tuple | dict):
        return [*(own or {}).values(), type(value)]
    return gc.get_referents(value)  # its slots, or what a method or a partial is bound to


def _is_users(module: Any) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def _variables(function: types.FunctionType) -> list[Any]:
    """The values of the globals that a function names, of its closure and of its defaults."""
    global_names, attribute_names = _names_in(function.__code__)
    found = [function.__globals__.get(name) for name in global_names]
    for module in [value for value in found if isinstance(value, types.ModuleType)]:
        if _is_users(module.__name__):  # as in `config.SIZE`
            found += [vars(module).get(name) for name in attribute_names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is empty
            found.append(cell.cell_contents)
    return [*found, *(function.__defaults__ or ())]


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> tuple[list[str], list[str]]:
    """Of globals, and of attributes."""
    global_names = [one.argval for one in dis.get_instructions(code) if one.opname == "LOAD_GLOBAL"]
    attribute_names = list(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            global_names += _names_in(inner)[0]
            attribute_names += _names_in(inner)[1]
    return global_names, attribute_names
