"""A source: numbered runs of bytes, wherever they lie. It is how data reaches both paths."""

import io
from typing import BinaryIO, Protocol

import numpy as np

from hvd_data.native.inputs import InFiles, InMemory, Integers
from hvd_data.old_names import old_names
from hvd_data.storage.held import NOT_HELD, Versioned, held, holds
from hvd_data.storage.local_files import Version, open_file
from hvd_data.storage.parts import Part

__all__ = ["PartSource", "Source", "Version", "open_file"]


class Source(Protocol):
    def __len__(self) -> int: ...

    def name(self, index: int) -> str:
        """For messages: a path, or its like."""

    def digest(self) -> str:
        """A hash of the entries' relative names, in order. Saved states hold it."""

    def open(self, index: int) -> BinaryIO:
        """For the general path, and for any entry that the core leaves to Python."""

    def version(self, index: int) -> Version | None:
        """None where nothing vouches for the bytes, which are then not cached."""

    def fetch(self, indices: Integers) -> InFiles | InMemory:
        """For the core. The loop's thread calls it, so it neither waits nor touches a file."""


class Named(Protocol):
    def digest(self) -> str: ...


class PartSource:
    """From what the fetch stage holds; failing that, straight from the part's files."""

    def __init__(self, part: Part, named: Named) -> None:
        self.part, self._named = part, named

    def __len__(self) -> int:
        return len(self.part)

    def name(self, index: int) -> str:
        return self.part.name(index)

    def digest(self) -> str:
        return self._named.digest()

    def open(self, index: int) -> BinaryIO:
        part = self.part
        part.audit.check()
        if part.is_direct and part.files is None and held(part.token, index) is NOT_HELD:
            return open_file(part.name(index))
        value = part.value(index)
        part.audit.check()  # the disk cache may have stood in
        return io.BytesIO(value)

    def version(self, index: int) -> Version | None:
        value = held(self.part.token, index)
        if not isinstance(value, Versioned):
            self.part.vouch([index])
            value = Versioned(None, self.part.versions([index])[0])
        self.part.audit.check()
        return value.version

    def fetch(self, indices: Integers) -> InFiles | InMemory:
        self.part.audit.check()
        if self.part.is_direct and not holds(self.part.token):
            return self.part.in_files(indices)
        values = [held(self.part.token, index) for index in indices.tolist()]
        if self.part.is_direct and any(value is NOT_HELD for value in values):
            return self.part.in_files(indices)
        versions = [value.version if isinstance(value, Versioned) else None for value in values]
        buffers = (value.data if isinstance(value, Versioned) else value for value in values)
        # What is not here is left to Python, which fetches it or raises its error.
        return InMemory.of(
            [data if isinstance(data, bytes | bytearray) else b"" for data in buffers],
            np.array(versions, np.uint64) if all(versions) else None,
        )


__getattr__ = old_names(__name__)
