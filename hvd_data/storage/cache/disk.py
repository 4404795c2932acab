"""Fetched bytes on this host's disk, for all its ranks and for later jobs.

Each span is a file with a checksum, in a folder for its dataset. Nothing of a dataset in use is
evicted: an epoch reads everything once, so eviction would leave no hits at all.
"""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import struct
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hvd_data.advice import advise
from hvd_data.storage.cache.descriptors import make_room_after
from hvd_data.storage.cache.locks import closing_lock, lock, open_lock
from hvd_data.storage.settings import cache_folder, parse_size, patience

_FOLDER, _MAGIC = "bytes-v1", b"HVDSPAN1"
_HEADER = struct.Struct("<8sI")  # and the CRC-32 of the entry's name and bytes
_LEDGER = struct.Struct("<qq")  # the bytes in use, and when they were last counted
_DIGEST, _DRAFT = re.compile(r"[0-9a-f]{32}"), re.compile(r"[0-9a-f]{32}\.part")
_FAN = re.compile(r"[0-9a-f]{2}")
_DISK_BLOCK = 4096
_RECOUNT_SECONDS = 24 * 3600  # cleaners of scratch disks delete files behind our back
_REST_SECONDS = 30.0
_LONGEST_WAIT = 2.0  # for a process that may be suspended


def disk_budget(budget: str | int | None) -> int | None:
    return None if budget is None else parse_size("disk_cache", budget)


def half_of_the_disk() -> int:
    """A budget: half of the room that the cache's disk would have without the cache."""
    folder = cache_folder() / _FOLDER
    used = 0
    with suppress(OSError, struct.error):
        used = max(_LEDGER.unpack((folder / "ledger").read_bytes())[0], 0)
    return (
        shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free + used
    ) // 2


class DiskCache:
    """`budget` is for all datasets together. `scope` names this one: 32 hexadecimal digits."""

    def __init__(self, budget: int, scope: str, root: Path | None = None) -> None:
        self._budget, self._scope = budget, scope
        self._root = root or cache_folder() / _FOLDER
        self._folder = self._root / scope
        self._resting_until = 0.0
        self._complaint = threading.Lock()
        self._leave: Callable[[], object] | None = None  # set while it is marked as in use
        try:
            self._join()
        except OSError as error:
            self._give_up(error)

    def __reduce__(self) -> tuple[Any, ...]:
        return DiskCache, (self._budget, self._scope, self._root)

    def get(self, key: object) -> bytes | None:
        name = _name(key)
        path = f"{self._folder}/{name[:2]}/{name}"
        try:
            with open(path, "rb", buffering=0) as file:
                header, data = file.read(_HEADER.size), file.readall()
            if header == _header(name, data):
                return data
            with self._ledger() as ledger:  # a power cut or a bad disk: make way for a new copy
                ledger[0] -= _remove(path)
        except OSError:
            pass
        return None

    def put(self, key: object, data: bytes) -> None:
        """Does nothing if there is no room."""
        if time.monotonic() < self._resting_until:
            return
        try:
            if self._leave is None:
                self._join()
            try:
                self._write(_name(key), data)
            except FileNotFoundError:  # the folder was deleted
                self._join(is_recounted=True)
                self._write(_name(key), data)
        except OSError as error:
            self._give_up(error)

    def _write(self, name: str, data: bytes) -> None:
        draft, fan = f"{self._folder}/drafts/{name}.part", f"{self._folder}/{name[:2]}"
        if not self._reserve(draft, f"{fan}/{name}", _HEADER.size + len(data)):
            return
        try:
            with open(draft, "r+b") as file:
                file.writelines([_header(name, data), data])
            with suppress(FileExistsError):
                os.mkdir(fan)
            os.rename(draft, f"{fan}/{name}")
        except OSError:
            with self._ledger() as ledger:
                ledger[0] -= _remove(draft)
            raise

    def _join(self, is_recounted: bool = False) -> None:
        """A shared lock marks the dataset as in use for as long as this object lives."""
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._ledger() as ledger:
            if is_recounted and not (self._folder / "drafts").exists():
                ledger[:] = self._count()
            (self._folder / "drafts").mkdir(parents=True, exist_ok=True)
            descriptor = open_lock(self._folder / "in-use")
            try:
                make_room_after(descriptor)
            except OSError:
                os.close(descriptor)
                raise
            if lock(descriptor, fcntl.LOCK_EX):  # then their writers are dead
                ledger[0] -= sum(map(_remove, _matching(self._folder / "drafts", _DRAFT)))
            lock(descriptor, fcntl.LOCK_SH)
            os.utime(descriptor)
            if self._leave is not None:
                self._leave()
            self._leave = weakref.finalize(self, os.close, descriptor)

    def _reserve(self, draft: str, path: str, size: int) -> bool:
        """The draft gets its whole size at once, which tells what to give back after a crash."""
        room = _on_disk(size)
        if room > self._budget:
            return False
        with self._ledger() as ledger:
            if os.path.lexists(draft) or os.path.lexists(path):
                return False
            if ledger[0] + room > self._budget:
                self._make_room(ledger, self._budget - room)
            if ledger[0] + room > self._budget:
                self._resting_until = time.monotonic() + _REST_SECONDS
                return False
            with open(draft, "xb") as file:
                try:
                    file.truncate(size)
                except OSError:
                    os.unlink(draft)
                    raise
            ledger[0] += room
        return True

    def _make_room(self, ledger: list[int], target: int) -> None:
        """From the datasets that nobody is using, the longest unused first."""
        if time.time() - ledger[1] > _RECOUNT_SECONDS:
            ledger[:] = self._count()
        marks = [Path(folder, "in-use") for folder in _matching(self._root, _DIGEST)]
        for mark in sorted(filter(Path.is_file, marks), key=lambda mark: mark.stat().st_mtime):
            with closing_lock(open_lock(mark)) as descriptor:
                if mark.parent == self._folder or not lock(descriptor, fcntl.LOCK_EX):
                    continue
                for path in _entries(mark.parent):
                    ledger[0] -= _remove(path) if _is_ours(path) else 0
                    if ledger[0] <= target - self._budget // 256:  # not again for the next span
                        return
                for folder in (*_matching(mark.parent, _FAN), f"{mark.parent}/drafts"):
                    with suppress(OSError):
                        os.rmdir(folder)
                if os.listdir(mark.parent) == [mark.name]:
                    with suppress(OSError):
                        mark.unlink()
                        mark.parent.rmdir()

    @contextmanager
    def _ledger(self) -> Iterator[list[int]]:
        """It is marked as unknown while it is open, so a crash there brings a new count."""
        with closing_lock(open_lock(self._root / "ledger")) as descriptor:
            if not lock(descriptor, fcntl.LOCK_EX, min(_LONGEST_WAIT, patience())):
                raise TimeoutError(errno.ETIMEDOUT, "another process keeps it locked")
            stored = os.pread(descriptor, _LEDGER.size, 0)
            ledger = list(_LEDGER.unpack(stored)) if len(stored) == _LEDGER.size else [-1, 0]
            os.pwrite(descriptor, _LEDGER.pack(-1, 0), 0)
            if ledger[0] < 0:
                ledger = self._count()
            try:
                yield ledger
            finally:
                os.pwrite(descriptor, _LEDGER.pack(*ledger), 0)

    def _count(self) -> list[int]:
        used = 0
        for folder in _matching(self._root, _DIGEST):
            for path in _entries(Path(folder)):  # drafts first: one may become an entry meanwhile
                with suppress(FileNotFoundError):
                    used += _on_disk(os.lstat(path).st_size)
        return [used, int(time.time())]

    def _give_up(self, error: OSError) -> None:
        self._resting_until = time.monotonic() + _REST_SECONDS
        if self._complaint.acquire(blocking=False):  # never released, so it is said once
            advise(
                f"disk_cache cannot write to {self._root}: {error.strerror}. What is missing is "
                "fetched each time; free some room, or set HVD_DATA_CACHE_DIR to another disk"
            )


def _name(key: object) -> str:
    return hashlib.blake2b(ascii(key).encode(), digest_size=16).hexdigest()


def _header(name: str, data: bytes) -> bytes:
    return _HEADER.pack(_MAGIC, zlib.crc32(data, zlib.crc32(name.encode())))


def _on_disk(size: int) -> int:
    return size + -size % _DISK_BLOCK


def _matching(folder: Path | str, pattern: re.Pattern[str]) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [e.path for e in entries if pattern.fullmatch(e.name) and not e.is_symlink()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _entries(folder: Path) -> Iterator[str]:
    yield from _matching(folder / "drafts", _DRAFT)
    for fan in _matching(folder, _FAN):
        yield from _matching(fan, _DIGEST)


def _is_ours(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) in (_MAGIC, bytes(len(_MAGIC)))  # zeros: not written yet


def _remove(path: str) -> int:
    """The room that it took."""
    try:
        size = os.lstat(path).st_size
        os.unlink(path)
    except FileNotFoundError:
        return 0
    return _on_disk(size)
