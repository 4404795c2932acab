"""How this package's datasets are pickled and copied.

A pickle is a stored format, since checkpoints hold datasets. It has the dataset's class, a *plain
state* of built-in types and arrays in place of the private attributes, and all other attributes as
they are. It names nothing of this package but `unpickled` and the class.
"""

import copy
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from multiprocessing.context import get_spawning_popen
from typing import Any, ClassVar

from hvd_data import datasets

Plain = dict[str, Any]

_VERSION = 1


def _upgrading(set_state: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """Only the pickles of versions 0.1 and 0.2 give their state to a blank dataset."""

    @wraps(set_state)
    def upgrading(dataset: Any, state: Any) -> None:
        if dataset._PRIVATE and not vars(dataset) and isinstance(state, dict):
            plain, state = import_module("hvd_data.migrations.old_datasets").upgraded(state)
            dataset._take_plain_state(plain)
        set_state(dataset, state)

    return upgrading


class Picklable:
    _PRIVATE: ClassVar[tuple[str, ...]] = ()  # the attributes that the plain state stands for

    def _plain_state(self) -> Plain:
        return {}

    def _take_plain_state(self, state: Plain) -> None:
        """Sets the private attributes, and touches no data: this machine may lack it."""

    def __getstate__(self) -> Any:
        return dict(vars(self))

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__setstate__" in vars(cls):  # which may never call ours
            cls.__setstate__ = _upgrading(cls.__setstate__)  # type: ignore[method-assign]

    @_upgrading
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __reduce__(self) -> tuple[Any, ...]:
        if get_spawning_popen() is not None:  # a worker runs this very code, and reopens nothing
            return _with_private, (type(self), self._private()), self._public()
        kind, name = type(self), type(self).__name__
        is_ours = name in datasets.__all__ and getattr(datasets, name) is kind
        return unpickled, (name if is_ours else kind, _VERSION, self._plain_state()), self._public()

    def __copy__(self) -> Any:
        twin = _with_private(type(self), self._private())
        twin.__setstate__(self._public())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = _with_private(type(self), copy.deepcopy(self._private(), memo))
        memo[id(self)] = twin
        twin.__setstate__(copy.deepcopy(self._public(), memo))
        return twin

    def _private(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self._PRIVATE}

    def _public(self) -> Any:
        state = self.__getstate__()  # which a subclass may have of its own
        if not isinstance(state, dict):
            return state
        return {name: value for name, value in state.items() if name not in self._PRIVATE}


def unpickled(kind: str | type[Picklable], version: int, state: Plain) -> Any:
    """Stored pickles name this function, so it must stay here."""
    if version > _VERSION:
        raise ValueError("this dataset was pickled by a newer hvd_data; upgrade hvd_data")
    dataset = _with_private(getattr(datasets, kind) if isinstance(kind, str) else kind, {})
    dataset._take_plain_state(state)
    return dataset


def _with_private(kind: type[Picklable], private: dict[str, Any]) -> Any:
    dataset = object.__new__(kind)
    vars(dataset).update(private)
    return dataset
