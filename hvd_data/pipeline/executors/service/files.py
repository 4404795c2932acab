"""Telling whether a serving host read the files that the rank has."""

import contextlib
import functools
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hvd_data.datasets.composed.stored import parts_of
from hvd_data.datasets.composed.walk import BAD_INDEX, ingredients_of, leaf_indices
from hvd_data.pipeline.batch import Batch

Stamp = tuple[str, int, int, int]  # path, size, time of change, checksum

_PIECE = 1 << 20  # of a larger file, only the first and last pieces are summed
_NO_DATA = ("/proc/", "/sys/", "/dev/", sys.prefix + "/lib/", sys.base_prefix + "/lib/")
_CODE = (".py", ".pyc")

_opened: list[set[str]] = []


@contextlib.contextmanager
def noting_opened() -> Iterator[set[str]]:
    """The files that Python opens for reading. For serving workers only: the hook stays."""
    _add_hook()
    _opened.append(set())
    try:
        yield _opened[-1]
    finally:
        _opened.pop()


@functools.cache
def _add_hook() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _opened:
            path, _, flags = arguments
            if not isinstance(path, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                _opened[-1].add(os.fsdecode(path))

    sys.addaudithook(note)


def of_samples(dataset: Any, batch: Batch) -> Iterator[str]:
    """Those that the core may open, unseen by Python."""
    if batch.step.keys is not None:
        return
    with contextlib.suppress(*BAD_INDEX):
        for leaf, indices in leaf_indices(dataset, batch.step.indices):
            if isinstance(ingredients := ingredients_of(leaf), str):
                continue
            indices = ingredients.locate(indices)
            for source in ingredients.sources:
                yield from map(source.path, indices.tolist())
            for part in parts_of(leaf):
                if part.files is not None and part.is_direct:
                    yield from map(part.files.name, np.unique(part.spans(indices).files).tolist())


def stamps(paths: Iterable[str]) -> list[Stamp]:
    found = []
    for path in paths:
        if not path.startswith(_NO_DATA) and not path.endswith(_CODE):
            with contextlib.suppress(OSError, ValueError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    known = path, status.st_size, status.st_mtime_ns
                    found.append((*known, _checksum(*known)))
    return found


def first_difference(theirs: Iterable[Stamp]) -> str | None:
    """A copy has another time, so only then is the file read."""
    for path, size, changed, checksum in theirs:
        try:
            own = os.stat(path)
            if own.st_size != size:
                return path
            if own.st_mtime_ns != changed and _checksum(path, size, own.st_mtime_ns) != checksum:
                return path
        except OSError:
            return path
    return None


@functools.lru_cache(maxsize=4096)
def _checksum(path: str, size: int, changed: int) -> int:
    with open(path, "rb", buffering=0) as file:
        first = file.read(min(size, _PIECE))
        file.seek(max(size - _PIECE, len(first)))
        return zlib.crc32(file.read(), zlib.crc32(first))
