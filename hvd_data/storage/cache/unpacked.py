"""A compressed tar has no way to one sample, so each host unpacks it once."""

import bz2
import errno
import gzip
import lzma
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hvd_data.storage.cache.locks import own_turn
from hvd_data.storage.errors import StorageError
from hvd_data.storage.settings import cache_folder
from hvd_data.storage.stores.access import OpenFile
from hvd_data.storage.stores.local import replacing

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_CHUNK = 1 << 20
_LEFT_FREE = 256 << 20
_MOST_GROWTH, _ALWAYS_ALLOWED = 200, 256 << 20


def is_packed(file: OpenFile) -> bool:
    return file.at(0, 16).startswith(tuple(_OPENERS))


def unpacked_path(origin: str, state: str) -> Path:
    """`origin` stands for the file's address, and `state` for its content."""
    return cache_folder() / "unpacked" / origin / f"{state}.tar"


def unpack(file: OpenFile, path: Path) -> None:
    """Unless it is there already. What is left of the file's older states makes way."""
    with own_turn(path, f"another process to unpack {file.name}"):
        if path.exists():
            return
        opener = next(o for start, o in _OPENERS.items() if file.at(0, 16).startswith(start))
        for older in path.parent.glob("*.tar"):
            with suppress(OSError):
                older.unlink()
        try:
            with opener(file) as source, replacing(str(path)) as copy:
                while chunk := _next_chunk(source, file):
                    if shutil.disk_usage(path.parent).free < _LEFT_FREE:
                        raise OSError(errno.ENOSPC, "its disk is nearly full")
                    copy.write(chunk)
        except StorageError:
            raise
        except OSError as error:
            raise StorageError(
                f"{file.name} cannot be unpacked into {cache_folder()}: {error.strerror}. Set "
                "HVD_DATA_CACHE_DIR to a folder with room, or decompress it to a plain tar"
            ) from None


def _next_chunk(source: Any, file: OpenFile) -> bytes:
    if source.tell() > max(_MOST_GROWTH * file.size, _ALWAYS_ALLOWED):
        raise StorageError(
            f"{file.name} unpacks to more than {_MOST_GROWTH} times its size, the limit. If that "
            "is right, decompress it to a plain tar"
        )
    try:
        chunk: bytes = source.read(_CHUNK)
    except StorageError:
        raise
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise StorageError(
            f"{file.name} is cut short or damaged: {error}. Copy or write it again"
        ) from None
    return chunk
