"""Holding samples against the index as they are read, from a copy that is yet to be compared."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from hvd_data.order.keys import Indices
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.tar import BLOCK, announces
from hvd_data.storage.formats.webdataset import samples_in, whole_number
from hvd_data.storage.index.file import Index
from hvd_data.storage.stores.contract import Range

_NOTHING: Range = 0, 0
_LONGEST_WINDOW = 64 << 20
_TAR_ENDING = 1 << 20  # after the last image: its class, strays, and the zeros


class SpotCheck(ABC):
    """Where it cannot confirm a sample, the whole file is compared first. That names any fault."""

    def __init__(self, files: FileSet, length: int) -> None:
        self._files, self._has_passed = files, np.zeros(length, bool)

    def read(
        self, number: int, samples: list[int], spans: Sequence[Range]
    ) -> tuple[list[bytes], int]:
        """`FileSet.read`, for samples that lie close together. It is still one request."""
        files = self._files
        if number not in files.uncompared or self._has_passed[samples].all():
            return files.read(number, spans)
        start, stop = self._window(number, samples)
        if not 0 <= start <= stop <= start + _LONGEST_WINDOW:
            start, stop = _NOTHING
        (*pieces, around), fetched = files.read(number, spans, (start, stop))
        is_confirmed = self._confirms(number, samples, start, around)
        if not is_confirmed and (compare := files.uncompared.get(number)):
            files.audit.take_now(compare)
        self._has_passed[samples] = True
        return pieces, fetched

    def _window(self, number: int, samples: list[int]) -> Range:
        """The bytes that `_confirms` needs."""
        return _NOTHING

    @abstractmethod
    def _confirms(self, number: int, samples: list[int], start: int, around: bytes) -> bool: ...


class ArchiveSpotCheck(SpotCheck):
    """A tar's header must give the member's name and size. A zip is quick to compare whole."""

    def __init__(self, files: FileSet, index: Index, rows: Indices) -> None:
        super().__init__(files, len(rows))
        self._index, self._rows, self._names = index, rows, index.strings("names")

    def _window(self, number: int, samples: list[int]) -> Range:
        starts = [self._index.arrays["row.start"].item(row) for row in self._rows_of(samples)]
        return min(starts, default=0) - BLOCK, max(starts, default=0)

    def _confirms(self, number: int, samples: list[int], start: int, around: bytes) -> bool:
        for row in self._rows_of(samples):
            end = self._index.arrays["row.start"].item(row) - start
            name, size = os.fsencode(self._names[row]), self._index.arrays["row.length"].item(row)
            if not announces(around[max(end - BLOCK, 0) : end], name, size):
                return False
        return True

    def _rows_of(self, samples: list[int]) -> list[int]:
        return [row for row in self._rows[samples].tolist() if row >= 0]


class WebDatasetSpotCheck(SpotCheck):
    """Between its neighbours, a sample must have its members' places and its classes."""

    def __init__(self, files: FileSet, index: Index) -> None:
        self._bounds, self._keys = index.bounds("file.rows"), index.strings("keys")
        super().__init__(files, len(self._keys))
        self._arrays, self._columns = index.arrays, index.facts["columns"]

    def _window(self, number: int, samples: list[int]) -> Range:
        first, last = min(samples), max(samples)
        start = self._extent(first - 1)[1] if first > self._bounds[number] else 0
        if self._ends_its_file(number, last):
            return start, self._extent(last)[1] + _TAR_ENDING
        return start, self._extent(last + 1)[0]

    def _confirms(self, number: int, samples: list[int], start: int, around: bytes) -> bool:
        found = samples_in(around, self._ends_its_file(number, max(samples)))
        for row in samples:
            own: dict[str, object] = {}
            for suffix, member in found.get(os.fsencode(self._keys[row]), {}).items():
                if self._columns.get(name := os.fsdecode(suffix)) == "number":
                    own[name] = whole_number(around[member.start : member.start + member.length])
                else:
                    own[name] = start + member.start, member.length
            if own != {**self._places(row), **self._classes(row)}:
                return False
        return True

    def _ends_its_file(self, number: int, row: int) -> bool:
        return bool(row + 1 == self._bounds[number + 1])

    def _extent(self, row: int) -> Range:
        """From the header of its first member that is no class, to the end of the last."""
        places = self._places(row).values()
        stop = max((start + length for start, length in places), default=0)
        return min(places, default=_NOTHING)[0] - BLOCK, stop + -stop % BLOCK

    def _places(self, row: int) -> dict[str, tuple[int, int]]:
        return {
            name: (self._arrays[f"row.start/{name}"].item(row), length)
            for name, kind in self._columns.items()
            if kind == "member" and (length := self._arrays[f"row.length/{name}"].item(row)) >= 0
        }

    def _classes(self, row: int) -> dict[str, int]:
        return {
            name: self._arrays[f"row.number/{name}"].item(row)
            for name, kind in self._columns.items()
            if kind == "number"
            and ((unread := self._arrays.get(f"row.unread/{name}")) is None or not unread[row])
        }


class ParquetSpotCheck(SpotCheck):
    """The file must have its footer, and the sample's row group its columns of integers."""

    def __init__(self, files: FileSet, index: Index) -> None:
        self._index, self._bounds = index, index.bounds("group.rows")
        super().__init__(files, int(self._bounds[-1]))
        self._footers, self._with_right_footer = index.strings("footers"), set[int]()

    def _confirms(self, number: int, samples: list[int], start: int, around: bytes) -> bool:
        footer = self._footers.data[slice(*self._footers.offsets[number : number + 2])].tobytes()
        if number not in self._with_right_footer:
            size = self._files.infos[number].size
            if (
                number in self._files.packed
                or self._bytes(number, size - len(footer), size) != footer
            ):
                return False
            self._with_right_footer.add(number)
        groups = np.unique(self._bounds.searchsorted(samples, "right") - 1).tolist()
        return all(self._confirms_group(number, group, footer) for group in groups)

    def _confirms_group(self, number: int, group: int, footer: bytes) -> bool:
        from hvd_data.storage.formats.parquet_index import numbers_in  # needs pyarrow

        arrays, rows = self._index.arrays, slice(*self._bounds[group : group + 2])
        own_group = group - int(self._index.bounds("file.groups")[number])
        for name in (n for n, kind in self._index.facts["columns"].items() if kind == "number"):
            start, length = (arrays[f"group.{f}/{name}"].item(group) for f in ("start", "length"))
            data = self._bytes(number, start, start + length)
            if (found := numbers_in(footer, own_group, name, start, data)) is None:
                return False
            for fact, values in found.items():
                indexed = arrays.get(f"row.{fact}/{name}")
                if values.any() if indexed is None else not np.array_equal(values, indexed[rows]):
                    return False
        self._has_passed[rows] = True
        return True

    def _bytes(self, number: int, start: int, stop: int) -> bytes:
        return self._files.fetch(number, [(start, stop)])[0][0]
