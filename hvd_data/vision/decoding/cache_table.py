"""The cache's layout in shared memory. native/src/io/cache.cpp reads and writes the same one.

    8 bytes      how much of the heap is taken (padded to 64)
    slots        one offset of 8 bytes per KiB of budget: a hash table with linear probing
    heap         entries: a header, then the red, green and blue planes, padded to 64

Readers take no lock. A writer reserves its entry under a lock that dies with it, and marks the
entry ready last: if it is killed in between, that one file goes on being read from disk.
"""

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from PIL import Image

from hvd_data.runtime.shared_memory import SharedMemory

FileKey = tuple[int, ...]  # a source's Version, and how its bytes were decoded

_WORD = struct.Struct("=Q")
_HEADER = struct.Struct("=6QIIQ")  # key, height, width, ready: a test holds it to `CacheEntry`
_LINE = 64
_PROBES = 64
_LOCK_ATTEMPTS = 200


class Table:
    LAYOUT = 2

    def __init__(self, memory: SharedMemory) -> None:
        self._memory = memory
        self._slots = memory.size // 1024
        self._heap = _LINE + _padded(self._slots * _WORD.size)
        # Whole pages only, and a line for vector loads that run past the last row.
        self._end = memory.size // 4096 * 4096 - _LINE

    @property
    def used_bytes(self) -> int:
        return self._word(0)

    def has(self, key: FileKey) -> bool:
        return bool(self._locate(key)[1])

    def find(self, key: FileKey) -> Image.Image | None:
        _, entry = self._locate(key)
        if not entry:
            return None
        *_, height, width, ready = _HEADER.unpack_from(self._memory.view, entry)
        if not ready:
            return None
        pixels = memoryview(self._memory.view)[entry + _HEADER.size :]
        planes = [
            Image.frombuffer("L", (width, height), pixels[channel * height * width :])  # type: ignore[arg-type]
            for channel in range(3)
        ]
        return Image.merge("RGB", planes)

    def add(self, key: FileKey, image: Image.Image) -> None:
        """Keep the image if there is room. Failing to is not an error."""
        length = _HEADER.size + _padded(3 * image.height * image.width)
        if self._heap + self.used_bytes + length > self._end:
            return
        with suppress(OSError):
            with self._locked():
                slot, known = self._locate(key)
                entry = self._heap + self.used_bytes
                if not slot or known or entry + length > self._end:
                    return
                self._write(0, _WORD.pack(self.used_bytes + length))
                self._write(entry, _HEADER.pack(*key, image.height, image.width, 0))
                self._write(slot, _WORD.pack(entry))
            self._write(entry + _HEADER.size, b"".join(band.tobytes() for band in image.split()))
            self._write(entry + _HEADER.size - _WORD.size, _WORD.pack(1))

    def _locate(self, key: FileKey) -> tuple[int, int]:
        """Offsets of the key's slot (0 if there is no room) and entry (0 if there is none)."""
        start = ((key[1] + key[2] + key[4]) * 0x9E3779B97F4A7C15 % 2**64) >> 16
        for probe in range(_PROBES):
            slot = _LINE + (start + probe) % self._slots * _WORD.size
            entry = self._word(slot)
            if not entry or _HEADER.unpack_from(self._memory.view, entry)[:6] == key:
                return slot, entry
        return 0, 0

    def _word(self, offset: int) -> int:
        return int(_WORD.unpack_from(self._memory.view, offset)[0])

    def _write(self, offset: int, data: bytes) -> None:
        if os.pwrite(self._memory.descriptor, data, offset) != len(data):
            raise OSError("short write")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # A lock belongs to an open file, which threads and forks share: so open it anew.
        with open(f"/proc/self/fd/{self._memory.descriptor}", "rb", buffering=0) as file:
            for _ in range(_LOCK_ATTEMPTS):
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.0001)
            else:
                raise TimeoutError
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)


def _padded(length: int) -> int:
    return -(-length // _LINE) * _LINE
