"""Giving an object a subclass of ours for a while, which passes for the class that it had.

No library is changed by this, and whatever refers to the object keeps doing so.
"""

import os
import threading
from abc import ABCMeta
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

set_class: Callable[[Any, type[Any]], None] = vars(object)["__class__"].__set__


class _PassesForItsBase(ABCMeta):
    """Code that compares types, or looks one up in a table, must not notice a stand-in."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__bases__[-1]

    def __hash__(cls) -> int:
        return hash(cls.__bases__[-1])


def stand_in_for(base: type[Any], methods: type[Any]) -> type[Any]:
    """`base`, with the `methods` of a plain class before its own."""
    names = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    return _PassesForItsBase(base.__name__, (methods, base), names)


class StandIn:
    """Methods for a stand-in whose object's state is as it was. Copies get the real class."""

    @property
    def __class__(self) -> type[Any]:
        return type(self).__bases__[-1]

    @__class__.setter
    def __class__(self, kind: type[Any]) -> None:
        set_class(self, kind)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__new__, (self.__class__,), *super().__reduce_ex__(max(protocol, 2))[2:]


def as_written(step: Any, *inputs: Any) -> Any:
    """`step(*inputs)`, without another try at compiling it."""
    return step.__class__.__call__(step, *inputs) if isinstance(step, StandIn) else step(*inputs)


class _Users:
    """How many threads need each of the changes that are in force."""

    def __init__(self) -> None:
        self.counts: Counter[Hashable] = Counter()
        self.unlock()
        os.register_at_fork(after_in_child=self.unlock)

    def unlock(self) -> None:
        self.lock = threading.Lock()


_USERS = _Users()


@contextmanager
def changed(changes: dict[Hashable, Callable[[bool], None]]) -> Iterator[None]:
    """Each is called with True as the first thread needs it, and with False as the last leaves."""
    with _USERS.lock:
        for key, change in changes.items():
            _USERS.counts[key] += 1
            if _USERS.counts[key] == 1:
                change(True)
    try:
        yield
    finally:
        with _USERS.lock:
            for key, change in changes.items():
                _USERS.counts[key] -= 1
                if not _USERS.counts[key]:
                    del _USERS.counts[key]
                    change(False)


class _ThisThread(threading.local):
    compiled: dict[int, Callable[..., Any]] | None = None  # by the id of what they stand for


THIS_THREAD = _ThisThread()


@contextmanager
def running(compiled: dict[int, Callable[..., Any]] | None) -> Iterator[None]:
    """With None, every transform runs as it is written."""
    before, THIS_THREAD.compiled = THIS_THREAD.compiled, compiled
    try:
        yield
    finally:
        THIS_THREAD.compiled = before
