"""The bytes that were fetched for a batch, as the code that reads that batch sees them.

`dataset[index]` has no argument for them, so they are lent to the thread that calls it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from hvd_data.storage.local_files import Version

# Of one batch: by the part's token and the sample's index, a value or the error in its place.
Fetched = dict[str, dict[int, Any]]

NOT_HELD = object()

_fetched: ContextVar[Fetched | None] = ContextVar("fetched", default=None)


class Versioned(NamedTuple):
    """The value of an image whose pixels may be cached. Without `data`, they are."""

    data: bytes | bytearray | None
    version: Version | None


@contextmanager
def holding(fetched: Fetched | None) -> Iterator[None]:
    token = _fetched.set(fetched)
    try:
        yield
    finally:
        _fetched.reset(token)


def held(token: str, index: int) -> Any:
    """What was fetched of that part of that sample, or `NOT_HELD`."""
    return (_fetched.get() or {}).get(token, {}).get(index, NOT_HELD)


def holds(token: str) -> bool:
    return token in (_fetched.get() or ())
