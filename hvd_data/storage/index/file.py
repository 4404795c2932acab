"""The stored form of an index. docs/storage.md describes it."""

import json
import mmap
import os
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hvd_data.storage.errors import StaleIndex, StorageError
from hvd_data.storage.packed import PackedStrings

MAGIC, _VERSION = b"HVDINDEX", 1
_START = struct.Struct("<8sIIQ")  # the magic, the version, the CRC-32 of the rest, the JSON's size
LARGEST_UNMAPPED = 8 << 20  # a map is shared between ranks, and keeps a descriptor open
_ALIGNMENT = 64
_CHUNK = 1 << 20


@dataclass
class Index:
    """Facts that JSON can hold, and arrays of integers."""

    facts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    checksum: int = 0  # of the file that it was read from
    _bounds: dict[str, NDArray[np.int64]] = field(default_factory=dict)

    def put_numbers(self, name: str, values: ArrayLike) -> None:
        """In the narrowest type that holds them."""
        numbers = values if isinstance(values, np.ndarray) else np.asarray(values, np.int64)
        low, high = int(numbers.min(initial=0)), int(numbers.max(initial=0))
        kinds = (np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64)
        fitting = (
            kind for kind in kinds if np.iinfo(kind).min <= low <= high <= np.iinfo(kind).max
        )
        self.arrays[name] = numbers.astype(next(fitting))

    def put_strings(self, name: str, strings: PackedStrings) -> None:
        self.arrays[f"{name}.data"], self.arrays[f"{name}.offsets"] = strings.data, strings.offsets

    def strings(self, name: str) -> PackedStrings:
        return PackedStrings.over(self.arrays[f"{name}.data"], self.arrays[f"{name}.offsets"])

    def bounds(self, name: str) -> NDArray[np.int64]:
        """Where each stretch begins, and the last one ends, from an array of their lengths."""
        if name not in self._bounds:
            self._bounds[name] = np.append(0, np.cumsum(self.arrays[name], dtype=np.int64))
        return self._bounds[name]

    def write(self, file: BinaryIO) -> None:
        arrays = {
            name: np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
            for name, array in self.arrays.items()
        }
        table = [[name, array.dtype.str, len(array)] for name, array in arrays.items()]
        header = json.dumps({"facts": self.facts, "arrays": table}).encode()
        pieces: list[bytes | memoryview] = [header]
        position = _START.size + len(header)
        for array in arrays.values():
            padding = -position % _ALIGNMENT
            pieces += [bytes(padding), array.data]
            position += padding + array.nbytes
        checksum = 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        file.writelines([_START.pack(MAGIC, _VERSION, checksum, len(header)), *pieces])


def map_index(path: Path, name: str) -> Index:
    """One of the host's own, which is only ever replaced whole. `name` is for messages."""
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= LARGEST_UNMAPPED:
            return parse_index(file.read(), name)
        file.seek(_START.size)
        checksum = 0
        while chunk := file.read(_CHUNK):  # through the map, it would all count as our memory
            checksum = zlib.crc32(chunk, checksum)
        return _parsed(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), checksum, name)


def parse_index(data: bytes, name: str) -> Index:
    return _parsed(data, zlib.crc32(memoryview(data)[_START.size :]), name)


def _parsed(view: bytes | mmap.mmap, checksum: int, name: str) -> Index:
    check_start(view[: _START.size], name)
    _, _, expected, header_size = _START.unpack_from(view)
    damaged = StaleIndex(f"the index {name} is cut short or damaged")
    if checksum != expected or header_size > len(view):
        raise damaged
    try:
        position = _START.size + header_size
        header = json.loads(view[_START.size : position])
        index = Index(header["facts"], checksum=checksum)
        for array_name, kind, count in header["arrays"]:
            if np.dtype(kind).kind not in "iu":
                raise damaged
            position += -position % _ALIGNMENT
            index.arrays[array_name] = np.frombuffer(view, kind, count, position)
            position += index.arrays[array_name].nbytes
    except (ValueError, TypeError, KeyError):
        raise damaged from None
    return index


def check_start(start: bytes, name: str) -> None:
    if len(start) < _START.size or not start.startswith(MAGIC):
        raise StorageError(f"{name} is no index; write one with `hvd-data index PLACE -o FILE`")
    if (version := _START.unpack_from(start)[1]) > _VERSION:
        raise StorageError(
            f"the index {name} has format version {version}, which is newer than this "
            f"hvd_data's ({_VERSION}). Upgrade hvd_data"
        )
