"""A column of Parquet shards whose values come out of whole row groups."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hvd_data.order.blocks import Layout
from hvd_data.order.keys import Indices
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats import parquet
from hvd_data.storage.formats.members import IN_GROUP
from hvd_data.storage.index.file import Index
from hvd_data.storage.parts import Members, Spans

_FOOTERS_KEPT = 256
_OBJECT_BYTES = 64


class GroupedColumn(Members):
    """Rows that the index has a place for are read by themselves."""

    shares_spans = True

    def __init__(
        self, files: FileSet, index: Index, column: str, name: Callable[[int], str]
    ) -> None:
        bounds, arrays = index.bounds("file.rows"), index.arrays
        unplaced = np.broadcast_to(np.int8(IN_GROUP), int(bounds[-1]))
        starts, lengths = (arrays.get(f"row.{f}/{column}", unplaced) for f in ("start", "length"))
        super().__init__(files, bounds, starts, lengths, name)
        self.is_plain = False
        self._column, self._kind = column, index.facts["columns"][column]
        self._footers = index.strings("footers")
        self._group_bounds, self._first_groups = map(index.bounds, ("group.rows", "file.groups"))
        self._chunk_starts, self._chunk_lengths, self._chunk_sizes = (
            arrays[f"group.{fact}/{column}"].astype(np.int64)
            for fact in ("start", "length", "size")
        )
        self._row_sizes = self._chunk_sizes // np.maximum(np.diff(self._group_bounds), 1)
        self._parsed: dict[int, Any] = {}
        self._latest: tuple[int, Any] = -1, None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_parsed": {}, "_latest": (-1, None)}

    def spans(self, indices: Indices) -> Spans:
        own, groups = super().spans(indices), self._groups_of(indices)
        grouped, starts = self._lengths[indices] == IN_GROUP, self._chunk_starts[groups]
        return Spans(
            own.files,
            np.where(grouped, starts, own.starts),
            np.where(grouped, starts + self._chunk_lengths[groups], own.stops),
            np.where(grouped, self._row_sizes[groups] + _OBJECT_BYTES, own.sizes),
        )

    def unpack(self, indices: list[int], data: bytes) -> list[Any]:
        if self._lengths[indices[0]] != IN_GROUP:
            return super().unpack(indices, data)
        group = int(self._groups_of(indices[0]))
        return self._rows(self._decoded(group, data), group, indices)

    def load(self, index: int) -> tuple[Any, int]:
        """The last group is kept, for whoever reads rows one after another."""
        if self._lengths[index] != IN_GROUP:
            return super().load(index)
        group, (known, values), fetched = int(self._groups_of(index)), self._latest, 0
        if group != known:
            file, start, stop, _ = (int(column[0]) for column in self.spans(np.array([index])))
            (data,), fetched = self.read(file, [index], [(start, stop)])
            _, values = self._latest = group, self._decoded(group, data)
        return self._rows(values, group, [index])[0], fetched

    def layout(self) -> Layout:
        """A compressed row group is a block."""
        firsts = self._group_bounds[:-1].clip(max=len(self) - 1)
        whole = self._lengths[firsts] == IN_GROUP
        cuts = super().layout().bounds[:-1]
        bounds = np.append(self._group_bounds, cuts[~whole[self._groups_of(cuts)]])
        return Layout.given(bounds, int(self._chunk_sizes[whole].sum()) // max(int(whole.sum()), 1))

    def _place_of(self, index: int) -> int:
        return int(self._chunk_starts[self._groups_of(index)])

    def _groups_of(self, indices: Any) -> Any:
        return np.searchsorted(self._group_bounds, indices, side="right") - 1

    def _decoded(self, group: int, data: bytes) -> Any:
        file = int(np.searchsorted(self._first_groups, group, side="right")) - 1
        if (metadata := self._parsed.get(file)) is None:
            if len(self._parsed) >= _FOOTERS_KEPT:
                self._parsed = {}
            start, stop = self._footers.offsets[file : file + 2]
            metadata = parquet.metadata_of(self._footers.data[start:stop].tobytes())
            self._parsed[file] = metadata
        number, start = group - int(self._first_groups[file]), int(self._chunk_starts[group])
        with parquet.damage_named(f"row group {number} of {self.files.name(file)}", OSError):
            return parquet.read_column(metadata, number, self._column, self._kind, start, data)

    def _rows(self, values: Any, group: int, indices: list[int]) -> list[Any]:
        first = int(self._group_bounds[group])
        rows = list(parquet.values_at(values, (index - first for index in indices)))
        if self._kind in ("image", "binary"):
            return [self._absent(i) if r is None else r for i, r in zip(indices, rows, strict=True)]
        return rows
