"""Running the transforms that a dataset holds compiled, however deep in its own code they lie."""

import functools
import sys
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import Dataset

from hvd_data.libraries import TRUSTED_LIBRARIES
from hvd_data.vision.compiler.calls import ProgramRunner
from hvd_data.vision.compiler.conversions import is_conversion
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.settings import TransformSettings
from hvd_data.vision.compiler.stages import Stages
from hvd_data.vision.compiler.stand_ins import (
    THIS_THREAD,
    changed,
    running,
    set_class,
    stand_in_for,
)
from hvd_data.vision.compiler.steps import Wrapper, flattened, is_plain
from hvd_data.vision.compiler.translations.registry import has_translation
from hvd_data.vision.transforms.multi_view import MultiView

_MOST_OBJECTS = 20_000
_LONGEST_LIST = 64  # a longer one holds samples, unless it begins with a dataset or a transform
_MOST_CHANGES = 8  # compiling anew for each sample would cost more than it gains
_WITHOUT_TRANSFORMS = {
    *(*TRUSTED_LIBRARIES, *sys.stdlib_module_names),
    *("PIL", "albumentations", "cv2", "datasets", "numpy", "pandas", "pyarrow", "transformers"),
} - {"__main__"}


class HeldTransforms:
    """One thread's, for one pass."""

    def __init__(self, holder: Any, runner: ProgramRunner, checks: SelfChecks) -> None:
        found = transforms_in(holder)
        self._compiled: dict[int, Callable[..., Any]] = {
            id(one): _Current(one, runner, checks) for one in found
        }
        self._changes: dict[Hashable, Callable[[bool], None]] = {
            id(one): functools.partial(_stand_in, one) for one in found
        }

    @contextmanager
    def compiled(self) -> Iterator[None]:
        """Calls of them from this thread go to the core. Afterwards they are as they were."""
        with changed(self._changes), running(self._compiled):
            yield


class _Current:
    """A transform's stages, which follow changes to its settings."""

    def __init__(self, transform: Any, runner: ProgramRunner, checks: SelfChecks) -> None:
        self._transform, self._runner, self._checks = transform, runner, checks
        self._settings: TransformSettings | None = None
        self._changes = 0

    def __call__(self, *inputs: Any) -> Any:
        if self._changes > _MOST_CHANGES:
            return self._transform(*inputs)
        if self._settings is None or not self._settings.is_current():
            self._stages = Stages(self._transform, self._runner, self._checks)
            self._settings, self._changes = TransformSettings(self._transform), self._changes + 1
        return self._stages(*inputs)


class _Compiled:
    """The methods that come before those of a transform's class."""

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        table = THIS_THREAD.compiled
        # It is out of the table while it runs, so that what the core declines runs as written.
        if keywords or table is None or (compiled := table.pop(id(self), None)) is None:
            return self.__class__.__call__(self, *inputs, **keywords)
        try:
            return compiled(*inputs)
        finally:
            table[id(self)] = compiled

    @property
    def __class__(self) -> type[Any]:
        return type(self).__bases__[-1]

    @__class__.setter
    def __class__(self, kind: type[Any]) -> None:
        set_class(self, kind)

    def __reduce_ex__(self, protocol: Any) -> Any:
        _, _, *state = super().__reduce_ex__(max(protocol, 2))
        return object.__new__, (self.__class__,), *state


@functools.cache
def _stand_in_class(kind: type[Any]) -> type[Any]:
    return stand_in_for(kind, _Compiled)


def _stand_in(transform: Any, is_wanted: bool) -> None:
    kind = transform.__class__
    set_class(transform, _stand_in_class(kind) if is_wanted else kind)


def transforms_in(holder: Any) -> list[Any]:
    """The libraries' transforms that its attributes, or the names in its code, lead to."""
    found, seen, waiting = [], {id(holder)}, deque([holder])
    kept = []  # so that no id comes twice
    while waiting and len(seen) < _MOST_OBJECTS:
        kept.append(value := waiting.popleft())
        owners = [value]
        if _is_compilable(value):
            found.append(value)
            owners = list(flattened(value))  # its stages see to these, but not to what they hold
        elif issubclass(type(value), Wrapper):
            owners = list(flattened(value))
        for owner in owners:
            for part in _parts(owner):
                if type(part) not in (str, int, float, bool, bytes) and id(part) not in seen:
                    seen.add(id(part))
                    waiting.append(part)
    return found


def _is_compilable(value: Any) -> bool:
    if _library(type(value)) not in TRUSTED_LIBRARIES or not callable(value):
        return False
    is_known = any(map(_is_known, flattened(value)))
    return is_known and not isinstance(value, Wrapper) and is_plain(value)


def _is_known(step: Any) -> bool:
    if type(step) == torch.nn.Identity:  # networks have it too  # noqa: E721
        return False
    is_preset = type(step).__module__ == "torchvision.transforms._presets"
    return has_translation(step) or is_conversion(step) or is_preset or isinstance(step, MultiView)


def _parts(value: Any) -> Iterator[Any]:
    """It runs none of the user's code, such as a property."""
    kind = type(value)
    if issubclass(kind, dict | list | tuple):
        base = next(one for one in (dict, list, tuple) if issubclass(kind, one))
        parts = dict.values(value) if base is dict else base.__iter__(value)  # type: ignore[attr-defined]
        for number, part in enumerate(parts):
            is_worth_it = callable(part) or issubclass(type(part), Dataset)
            if number >= _LONGEST_LIST and not is_worth_it:
                break
            yield part
    elif kind is types.FunctionType:
        yield from _named_in(value)
    elif kind in (types.MethodType, staticmethod, classmethod):
        yield from (value.__func__, getattr(value, "__self__", None))
    elif kind is functools.partial:
        yield from (value.func, value.args, value.keywords)
    elif issubclass(kind, type):
        for base in value.__mro__:
            yield from () if _library(base) in _WITHOUT_TRANSFORMS else vars(base).values()
    elif kind.__dictoffset__ and not issubclass(kind, types.ModuleType):
        yield from (*object.__getattribute__(value, "__dict__").values(), kind)


def _named_in(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # it is not assigned yet
            continue
    if _library(function) in _WITHOUT_TRANSFORMS:
        return
    yield function.__defaults__
    names, codes = dict[str, None](), [function.__code__]
    for code in codes:
        names |= dict.fromkeys(code.co_names)
        codes += [one for one in code.co_consts if isinstance(one, types.CodeType)]
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        if not issubclass(type(value), types.ModuleType):
            yield value
        elif value.__name__.partition(".")[0] not in _WITHOUT_TRANSFORMS:
            yield from (vars(value)[name] for name in names if name in vars(value))


def _library(code: Any) -> str:
    return str(code.__module__).partition(".")[0]
