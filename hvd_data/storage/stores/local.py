"""Files on this host, or mounted on it."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.contract import Children, Info, Range, cut


class LocalInfo(Info):
    """Its version is the time of modification, which a copy may set back. It cannot set this."""

    changed = 0


class LocalStore:
    def stat(self, address: str) -> Info:
        return _info(address, os.stat(address))

    def read(self, address: str, span: Range | None = None) -> tuple[bytes, Info]:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        descriptor = os.open(address, os.O_RDONLY | os.O_NONBLOCK)
        try:
            info = _info(address, os.fstat(descriptor))
            if span is None and info.size > LARGEST_MEMBER:
                raise OSError(errno.EFBIG, "It has more than 1 GiB, the limit", address)
            start, stop = span or (0, info.size)
            wanted = max(min(stop, info.size) - start, 0)
            data = os.pread(descriptor, wanted, start)
            while len(data) < wanted and (
                more := os.pread(descriptor, wanted - len(data), start + len(data))
            ):
                data += more
            return data, info
        finally:
            os.close(descriptor)

    def read_pieces(self, address: str, edges: list[int]) -> tuple[list[bytes], Info]:
        data, info = self.read(address, (edges[0], edges[-1]))
        return cut(data, edges), info

    def children(self, address: str, deep: bool = False) -> Children:
        found = Children([], [])
        if os.path.isdir(address):
            self._collect(address, "", deep, found, frozenset())
        return found

    def put(self, path: str, address: str) -> None:
        with open(path, "rb") as source, replacing(address) as file:
            shutil.copyfileobj(source, file)

    def _collect(
        self, root: str, folder: str, deep: bool, found: Children, above: frozenset[str]
    ) -> None:
        real = os.path.realpath(os.path.join(root, folder))
        if real in above:
            return  # a link back to where its files were found already
        with os.scandir(real) as listed:
            entries = list(listed)
        for entry in entries:
            name = os.path.join(folder, entry.name)
            if entry.is_dir():
                found.folders.append(name)
                if deep and not entry.name.startswith("."):
                    self._collect(root, name, deep, found, above | {real})
            elif entry.is_file():
                found.files.append((name, _info(entry.path, entry.stat())))
            elif entry.is_symlink():
                found.files.append((name, Info(0, 0)))  # broken: reading it will say so


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _info(address: str, status: os.stat_result) -> Info:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file", address)
    info = LocalInfo(status.st_size, status.st_mtime_ns % 2**63)
    info.changed = status.st_ctime_ns
    return info
