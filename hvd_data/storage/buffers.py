"""Bytes that are in memory already."""

import hashlib
import io
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from hvd_data.native.inputs import InMemory, Integers
from hvd_data.storage.local_files import Version, hashed_version


class Buffers:
    """A `Source`. With `versioned`, it hashes each entry once, so that its pixels can be cached."""

    def __init__(self, buffers: Sequence[Any], label: str, versioned: bool) -> None:
        self._buffers = [bytes(buffer) for buffer in buffers]
        self._label = label
        self._versions = None
        if versioned:
            hashes = b"".join(hashlib.sha256(buffer).digest()[:16] for buffer in self._buffers)
            self._versions = np.frombuffer(hashes, np.uint64).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self._buffers)

    def name(self, index: int) -> str:
        return f"{self._label}[{index}] (the bytes in row {index})"

    def digest(self) -> str:
        sizes = np.array([len(buffer) for buffer in self._buffers], "<i8")
        return hashlib.sha256(sizes.data).hexdigest()[:16]

    def open(self, index: int) -> BinaryIO:
        return io.BytesIO(self._buffers[index])

    def version(self, index: int) -> Version | None:
        return None if self._versions is None else hashed_version(*self._versions[index].tolist())

    def fetch(self, indices: Integers) -> InMemory:
        versions = None
        if self._versions is not None:
            hashes = self._versions[indices].tolist()
            versions = np.array([hashed_version(*words) for words in hashes], np.uint64)
        return InMemory.of([self._buffers[index] for index in indices.tolist()], versions)
