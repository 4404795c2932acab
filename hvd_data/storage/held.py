"""What was fetched for the batches being decoded, for any of this process's threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hvd_data.storage.local_files import Version

# Of one batch: by the part's token and the sample's index, a value or the error in its place.
Fetched = dict[str, dict[int, Any]]

NOT_HELD = object()

_batches: dict[int, Fetched] = {}
os.register_at_fork(after_in_child=_batches.clear)


class Versioned(NamedTuple):
    """The value of an image whose pixels may be cached. Without `data`, they are."""

    data: bytes | None
    version: Version | None


def hold(fetched: Fetched) -> None:
    _batches[id(fetched)] = fetched


def release(fetched: Fetched) -> None:
    _batches.pop(id(fetched), None)


@contextmanager
def holding(fetched: Fetched | None) -> Iterator[None]:
    if fetched is None or id(fetched) in _batches:
        yield
        return
    hold(fetched)
    try:
        yield
    finally:
        release(fetched)


def held(token: str) -> list[dict[int, Any]]:
    """The newest first."""
    return [fetched[token] for fetched in reversed(list(_batches.values())) if token in fetched]


def find(batches: list[dict[int, Any]], index: int) -> Any:
    for values in batches:
        if index in values:
            return values[index]
    return NOT_HELD
