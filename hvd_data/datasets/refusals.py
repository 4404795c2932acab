"""Refusing data. `hvd-data check` collects the refusals, where a job stops at the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[Exception] | None] = ContextVar("refusals", default=None)


def refuse(error: Exception) -> None:
    """Raises it, except within `collecting`. So the caller must be able to go on."""
    if (collected := _collected.get()) is None:
        raise error
    collected.append(error)


@contextmanager
def collecting() -> Iterator[list[Exception]]:
    collected: list[Exception] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
