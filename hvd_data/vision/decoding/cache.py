"""Decoded pixels, kept once per host for all of a job's ranks and workers."""

import errno
import hashlib
import os
import sys
from collections.abc import Callable
from typing import Any, get_args

from PIL import Image

from hvd_data.advice import advise
from hvd_data.native.inputs import Turning
from hvd_data.runtime.resources import usable_memory
from hvd_data.runtime.shared_memory import SharedMemory
from hvd_data.storage.cache.descriptors import make_room_after
from hvd_data.storage.settings import parse_size
from hvd_data.storage.source import Version
from hvd_data.vision.decoding.cache_table import FileKey, Table

_SMALLEST_BUDGET = 4096


def open_cache(budget: str | int | None, scope: str = "") -> "PixelCache | None":
    """The cache for `cache=budget`. Datasets with the same budget and scope (root) share one."""
    if budget is None:
        return None
    if sys.platform != "linux":
        raise ValueError(f"cache={budget!r} needs Linux. Give None.")
    return PixelCache(parse_budget(budget), scope)


def parse_budget(budget: str | int) -> int:
    size = parse_size("cache", budget)
    if size < _SMALLEST_BUDGET:
        raise ValueError(
            f"cache={budget!r} is {size} bytes, too few to hold an image. "
            "Give a size like '8GB', or None."
        )
    memory = usable_memory()
    if size > memory:
        advise(
            f"cache={budget!r} is more than the {memory / 1e9:.1f}GB of memory that this job may "
            "use, so it gets half of that. Give a smaller size: what does not fit is read from "
            "disk."
        )
        return memory // 2
    return size


class PixelCache:
    """At most `budget` bytes. Images are kept as they come until it is full, and never evicted."""

    def __init__(self, budget: int, scope: str, holder: int | None = None) -> None:
        self.budget = budget
        self._scope = scope
        owner = (Table.LAYOUT, os.geteuid(), os.uname().nodename, budget, scope)
        name = "hvd-data-cache-" + hashlib.sha256(ascii(owner).encode()).hexdigest()[:24]
        try:
            self.memory = SharedMemory(name, budget, holder)
        except OSError as error:
            if error.errno != errno.ENOMEM:
                raise
            raise MemoryError(
                f"There is too little memory for a cache= of {budget:,} bytes. Give a smaller "
                "size, or raise this process's limit (`ulimit -v`)."
            ) from error
        make_room_after(self.memory.descriptor)
        self._table = Table(self.memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return PixelCache, (self.budget, self._scope, os.getpid())

    @property
    def used_bytes(self) -> int:
        return self._table.used_bytes

    def load(
        self,
        version: Callable[[], Version | None],
        turning: Turning,
        decode: Callable[[], Image.Image],
        reduce_to: int | None = None,
    ) -> Image.Image:
        """The RGB image of the bytes that `version()` stands for, or else that of `decode()`."""
        before = version()
        if before is None:
            return decode()
        key = _key(before, turning, reduce_to)
        image = self._table.find(key)
        if image is None:
            image = decode()
            if version() == before:
                self._table.add(key, image)
        return image

    def has(self, version: Version, turning: Turning, reduce_to: int | None) -> bool:
        return self._table.has(_key(version, turning, reduce_to))


def _key(version: Version, turning: Turning, reduce_to: int | None) -> FileKey:
    """As in native/src/io/file.cpp, where bit 2 is for masks."""
    return (*version, get_args(Turning).index(turning) | (reduce_to or 0) << 3)
