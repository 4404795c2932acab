"""A part is one thing that every sample has, such as its image, and the way to its bytes."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hvd_data.native.inputs import InFiles
from hvd_data.order.blocks import Layout
from hvd_data.order.keys import Indices, derive
from hvd_data.storage.audit import Audit
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.members import PLAIN
from hvd_data.storage.formats.zip import unzipped
from hvd_data.storage.held import NOT_HELD, Versioned, held
from hvd_data.storage.index.spot_checks import SpotCheck
from hvd_data.storage.local_files import Version, hashed_version, stretch_version
from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.contract import Range

_SIZES_SAMPLED = 64


class Spans(NamedTuple):
    """Where samples lie. Each array is (n,)."""

    files: Indices
    starts: Indices
    stops: Indices
    sizes: Indices  # in memory, once unpacked


class Part(ABC):
    shares_spans = False  # whether several samples come out of one span
    # Whether the pixel cache has the image of that version, which then need not be fetched.
    is_cached: Callable[[Version], bool] | None = None
    spot_check: SpotCheck | None = None

    def __init__(self, length: int, files: FileSet | None, audit: Audit) -> None:
        self._length, self.files, self.audit = length, files, audit
        self.token = uuid.uuid4().hex  # the same in a worker's copy

    def __len__(self) -> int:
        return self._length

    @property
    @abstractmethod
    def is_direct(self) -> bool:
        """Whether the core can read it from local files by itself. Once so, it stays so."""

    @abstractmethod
    def name(self, index: int) -> str:
        """For messages."""

    @abstractmethod
    def spans(self, indices: Indices) -> Spans: ...

    @abstractmethod
    def versions(self, indices: list[int]) -> list[Version | None]:
        """None where nothing vouches for the bytes.

        If it `is_direct`, they are the core's, so that a cached image is found whichever way a
        pass or another rank reads.
        """

    @abstractmethod
    def in_files(self, indices: Indices) -> InFiles:
        """If it `is_direct`."""

    def read(self, file: int, indices: list[int], spans: list[Range]) -> tuple[list[bytes], int]:
        """The spans of samples that lie close together in one of `files`, and the bytes fetched."""
        assert self.files is not None
        if self.spot_check is None:
            return self.files.read(file, spans)
        return self.spot_check.read(file, indices, spans)

    def vouch(self, indices: list[int]) -> None:
        """For such samples when their pixels come from a cache, and their labels from the index."""
        if indices and self.files is not None and self.files.uncompared:
            self.read(self.spans(np.array(indices)).files.item(0), indices, [])

    def unpack(self, indices: list[int], data: bytes) -> list[Any]:
        """The value of each sample that lies in one span, or the error that it stands for."""
        return [data] * len(indices)

    def load(self, index: int) -> tuple[Any, int]:
        """One sample by itself, and the bytes fetched for it."""
        file, start, stop, _ = (int(column[0]) for column in self.spans(np.array([index])))
        (data,), fetched = self.read(file, [index], [(start, stop)])
        return self.unpack([index], data)[0], fetched

    def value(self, index: int) -> Any:
        value = held(self.token, index)
        if isinstance(value, Versioned):
            value = NOT_HELD if value.data is None else value.data
        if value is NOT_HELD:
            value = self.load(index)[0]
        if isinstance(value, Exception):
            raise value
        return bytes(value) if isinstance(value, bytearray) else value

    def layout(self) -> Layout:
        """It depends on the samples' own sizes alone, so it is the same in every place."""
        count = min(len(self), _SIZES_SAMPLED)
        sizes = self.sizes(np.arange(count, dtype=np.int64) * len(self) // max(count, 1))
        return Layout.even(len(self), int(sizes.sum()) // max(count, 1))

    def sizes(self, indices: Indices) -> Indices:
        return self.spans(indices).sizes


@dataclass(frozen=True)
class Zipped:
    sizes: NDArray[Any]
    codings: NDArray[Any]
    checksums: NDArray[Any]


class Members(Part):
    """File `f` has the samples from `bounds[f]` on. A negative length means that one is absent."""

    files: FileSet

    def __init__(
        self,
        files: FileSet,
        bounds: Indices,
        starts: NDArray[Any],
        lengths: NDArray[Any],
        name: Callable[[int], str],
        zipped: Zipped | None = None,
    ) -> None:
        super().__init__(int(bounds[-1]), files, files.audit)
        self._bounds, self._starts, self._lengths, self._name = bounds, starts, lengths, name
        self._zipped = zipped
        self.is_plain = zipped is None  # whether a span is the sample's bytes as they are

    @property
    def is_direct(self) -> bool:
        return self.is_plain and self.files.is_direct

    def name(self, index: int) -> str:
        return self._name(index)

    def spans(self, indices: Indices) -> Spans:
        """Empty for a sample that cannot be read."""
        starts = self._starts[indices].astype(np.int64)
        lengths = self._lengths[indices].astype(np.int64)
        sizes = lengths if self._zipped is None else self._zipped.sizes[indices].astype(np.int64)
        readable = (lengths >= 0) & (np.maximum(lengths, sizes) <= LARGEST_MEMBER)
        files = np.searchsorted(self._bounds, indices, side="right") - 1
        return Spans(files, starts, starts + lengths * readable, sizes * readable)

    def versions(self, indices: list[int]) -> list[Version | None]:
        files = list(map(self._file_of, indices))
        if not self.is_direct:
            self.files.check(set(files))
            return list(map(self._indexed_version, files, indices))
        wholes = {file: self.files.local_version(file) for file in set(files)}
        # An absent member has no place of its own: its start may be another's.
        return [
            stretch_version(whole, self._starts.item(index))
            if whole and self._lengths.item(index) > 0
            else None
            for whole, index in zip(map(wholes.get, files), indices, strict=True)
        ]

    def in_files(self, indices: Indices) -> InFiles:
        files, starts, stops, _ = self.spans(indices)
        return InFiles(b"", self.files.paths, files, starts, stops - starts)

    def _indexed_version(self, file: int, index: int) -> Version | None:
        address, *content = self.files.identities[file].tolist()
        own = derive(self._place_of(index), self._lengths.item(index), index - self._bounds[file])
        return hashed_version(address, derive(*content, own))

    def _file_of(self, index: int) -> int:
        return int(self._bounds.searchsorted(index, side="right")) - 1

    def _place_of(self, index: int) -> int:
        return int(self._starts.item(index))

    def unpack(self, indices: list[int], data: bytes) -> list[Any]:
        if data and self.is_plain:
            return [data] * len(indices)
        return [self._unpacked(index, data) for index in indices]

    def _unpacked(self, index: int, data: bytes) -> bytes | bytearray | OSError:
        zipped, length = self._zipped, self._lengths.item(index)
        size = max(length, 0 if zipped is None else zipped.sizes.item(index))
        if length < 0:
            return self._absent(index)
        if size > LARGEST_MEMBER:
            return OSError(f"{self.name(index)} claims {size:,} bytes, and the limit is 1 GiB")
        if zipped is None or (coding := zipped.codings.item(index)) == PLAIN:
            return data
        content = unzipped(data, coding, zipped.sizes.item(index), zipped.checksums.item(index))
        if content is None:
            return OSError(f"{self.name(index)} is damaged: it does not match the zip's checksum")
        return content

    def _absent(self, index: int) -> OSError:
        return FileNotFoundError(f"{self.name(index)} is missing from its archive or shard")
