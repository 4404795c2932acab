"""Telling a script's calls of `set_epoch` from those that a loader causes."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_by_loader = ContextVar("by_loader", default=False)


@contextlib.contextmanager
def called_by_loader() -> Iterator[None]:
    token = _by_loader.set(True)
    try:
        yield
    finally:
        _by_loader.reset(token)


def is_called_by_script() -> bool:
    return not _by_loader.get()
