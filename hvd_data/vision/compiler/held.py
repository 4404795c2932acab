"""Running the transforms that a dataset holds compiled, however deep in its own code they lie."""

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from PIL import Image

from hvd_data.libraries import TRUSTED_LIBRARIES
from hvd_data.runtime.contents import reachable
from hvd_data.vision.compiler.calls import ProgramRunner
from hvd_data.vision.compiler.conversions import is_conversion
from hvd_data.vision.compiler.deferred.picture import Deferred
from hvd_data.vision.compiler.deferred.pixels import is_small
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.settings import TransformSettings
from hvd_data.vision.compiler.shortcuts import has_shortcut, shortcut_class
from hvd_data.vision.compiler.stages import Stages, is_cheap
from hvd_data.vision.compiler.stand_ins import (
    THIS_THREAD,
    StandIn,
    as_written,
    changed,
    running,
    set_class,
    stand_in_for,
)
from hvd_data.vision.compiler.steps import Wrapper, flattened, is_plain
from hvd_data.vision.compiler.translations.registry import has_translation
from hvd_data.vision.transforms.multi_view import MultiView

_MOST_CHANGES = 8  # compiling anew for each sample would cost more than it gains


class HeldTransforms:
    """One thread's, for one pass."""

    def __init__(self, holder: Any, runner: ProgramRunner, checks: SelfChecks) -> None:
        found = [one for one in transforms_in(holder) if not is_cheap(one)]
        self._compiled: dict[int, Callable[..., Any]] = {
            id(one): _Current(one, runner, checks) for one in found
        }
        self._changes = _changes(found)

    def compiled(self) -> AbstractContextManager[None]:
        """Calls of them from this thread go to the core. Afterwards they are as they were."""
        return self._standing_in() if self._compiled else nullcontext()

    @contextmanager
    def _standing_in(self) -> Iterator[None]:
        with changed(self._changes), running(self._compiled):
            yield


class _Current:
    """A transform's stages, which follow changes to its settings."""

    def __init__(self, transform: Any, runner: ProgramRunner, checks: SelfChecks) -> None:
        self._transform, self._runner, self._checks = transform, runner, checks
        self._settings: TransformSettings | None = None
        self._changes = 0
        steps = list(flattened(transform))
        self._only_converts = len(steps) == 1 and is_conversion(steps[0])

    def __call__(self, *inputs: Any) -> Any:
        if self._changes > _MOST_CHANGES or (self._only_converts and _is_patch(inputs)):
            return as_written(self._transform, *inputs)
        if self._settings is None or not self._settings.is_current():
            self._stages = Stages(self._transform, self._runner, self._checks)
            self._settings, self._changes = TransformSettings(self._transform), self._changes + 1
        return self._stages(*inputs)


def _is_patch(inputs: tuple[Any, ...]) -> bool:
    image = inputs[0] if len(inputs) == 1 else None
    is_made = isinstance(image, Image.Image) and not isinstance(image, Deferred)
    return is_made and is_small(inputs[0].size)


class _Compiled(StandIn):
    """The methods that come before those of a transform's class."""

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        compiled = (THIS_THREAD.compiled or {}).get(id(self))
        if keywords or compiled is None:
            return self.__class__.__call__(self, *inputs, **keywords)
        return compiled(*inputs)


@functools.cache
def _stand_in_class(kind: type[Any]) -> type[Any]:
    return stand_in_for(kind, _Compiled)


def _changes(transforms: list[Any]) -> dict[Hashable, Callable[[bool], None]]:
    def change(transform: Any, stand_in: Any, is_wanted: bool) -> None:
        set_class(transform, stand_in if is_wanted else transform.__class__)

    def stand_in_of(one: Any) -> Any:
        return (shortcut_class if has_shortcut(one) else _stand_in_class)(one.__class__)

    return {id(one): functools.partial(change, one, stand_in_of(one)) for one in transforms}


def shortcuts_in(holder: Any) -> Callable[[], AbstractContextManager[None]]:
    """What to enter around each call of a batch's transform, for its MixUp or CutMix."""
    return functools.partial(changed, _changes(list(filter(has_shortcut, transforms_in(holder)))))


def transforms_in(holder: Any) -> list[Any]:
    """The libraries' transforms that its attributes, or the names in its code, lead to."""
    found = [one for one in reachable(holder) if _library(type(one)) in TRUSTED_LIBRARIES]
    with_shortcuts = [one for one in found if has_shortcut(one) and is_plain(one)]
    return with_shortcuts + [one for one in found if _is_compilable(one)]


def _is_compilable(value: Any) -> bool:
    is_known = callable(value) and any(map(_is_known, flattened(value)))
    return is_known and not isinstance(value, Wrapper) and is_plain(value)


def _is_known(step: Any) -> bool:
    if type(step) == torch.nn.Identity:  # networks have it too  # noqa: E721
        return False
    is_preset = type(step).__module__ == "torchvision.transforms._presets"
    return has_translation(step) or is_conversion(step) or is_preset or isinstance(step, MultiView)


def _library(code: Any) -> str:
    return str(code.__module__).partition(".")[0]
