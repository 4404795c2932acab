"""WebDataset and Parquet shards as one table, whose columns are parts."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.storage.addresses import Address, absolute, normalised, path_of, shown
from hvd_data.storage.cache.disk import disk_budget
from hvd_data.storage.errors import MissingFile, StaleIndex
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.members import ABSENT, IN_GROUP
from hvd_data.storage.index.file import Index
from hvd_data.storage.index.host import check_files, check_holds, host_index, read_index
from hvd_data.storage.index.shards import HOLDS, index_shards, only_files
from hvd_data.storage.parts import Members
from hvd_data.storage.places.patterns import covered, expanded, find_shards
from hvd_data.storage.stores.access import Stores


class ShardTable:
    """`columns` maps each name to "member", "number", "image", "binary" or "value"."""

    def __init__(self, files: FileSet, index: Index, entries: list[str]) -> None:
        self.files, self._index, self._entries = files, index, list(map(path_of, entries))
        self.name = _name_of(entries)
        self.columns: dict[str, str] = index.facts["columns"]
        self.is_parquet = index.facts["format"] == "parquet"
        self.bounds = index.bounds("file.rows")
        self._keys = None if self.is_parquet else index.strings("keys")

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @property
    def swept(self) -> dict[str, list[str]]:
        """The shards that were taken because they lie in a folder, by that folder."""
        paths = list(map(path_of, self.files.addresses))
        return {
            entry: [path[len(entry) :] for path in paths if path.startswith(f"{entry}/")]
            for entry in set(self._entries) - set(paths)
        }

    def digest(self) -> str:
        """Of the samples and their order, whatever the files are called."""
        digests = self._index.arrays["file.digest"].astype("<i8")
        return hashlib.sha256(digests.tobytes()).hexdigest()[:16]

    def classes(self, column: str) -> list[str] | None:
        names: list[str] | None = self._index.facts.get("classes", {}).get(column)
        return names

    def numbers(self, column: str) -> tuple[NDArray[Any], int | None]:
        """A column of kind "number", and the first row that has none."""
        unread = self._index.arrays.get(f"row.unread/{column}")
        gap = int(unread.argmax()) if unread is not None and unread.any() else None
        return self._index.arrays[f"row.number/{column}"], gap

    def presence(self, column: str) -> NDArray[np.bool_]:
        present: NDArray[np.bool_] = self._index.arrays[f"row.length/{column}"] != ABSENT
        return present

    def part(self, *columns: str) -> Members:
        """With several members, each sample has the first of them that it holds."""
        arrays, name = self._index.arrays, partial(self.sample_name, columns)
        starts, lengths = (arrays.get(f"row.{fact}/{columns[0]}") for fact in ("start", "length"))
        if starts is None or lengths is None or lengths.min(initial=0) == IN_GROUP:
            from hvd_data.storage.row_groups import GroupedColumn  # needs pyarrow

            return GroupedColumn(self.files, self._index, columns[0], name)
        for column in columns[1:]:
            starts = np.where(lengths < 0, arrays[f"row.start/{column}"], starts)
            lengths = np.where(lengths < 0, arrays[f"row.length/{column}"], lengths)
        return Members(self.files, self.bounds, starts, lengths, name)

    def sample_name(self, columns: Sequence[str], row: int) -> str:
        file = int(np.searchsorted(self.bounds, row, side="right")) - 1
        if self._keys is None:
            return f"{self.files.name(file)}[{row - self.bounds[file]}].{columns[0]}"
        held = (c for c in columns[1:] if self._index.arrays[f"row.length/{c}"][row] >= 0)
        return f"{self.files.name(file)}/{self._keys[row]}.{next(held, columns[0])}"


def open_shards(
    files: Address | Iterable[Address],
    is_image: Callable[[bytes], bool | None],
    storage_options: Mapping[str, Any] | None = None,
    index: Address | None = None,
    disk_cache: str | int | None = None,
) -> ShardTable:
    budget, entries = disk_budget(disk_cache), expanded(files)
    stores = Stores(storage_options, entries[0])
    if index is None:
        found = FileSet(stores, *find_shards(stores, entries, None))
        table = host_index(found, HOLDS, _name_of(entries), partial(index_shards, found, is_image))
    else:
        found, table = _through_index(stores, entries, absolute(normalised(index)))
    found.prepare_caches(budget, table.arrays["file.probe"])
    return ShardTable(found, table, entries)


def _name_of(entries: list[str]) -> str:
    return shown(entries[0]) + (f" and {len(entries) - 1:,} more" if len(entries) > 1 else "")


def _through_index(stores: Stores, entries: list[str], address: str) -> tuple[FileSet, Index]:
    index, name = read_index(stores, address), shown(address)
    check_holds(index, HOLDS, name)
    known = {shard: number for number, shard in enumerate(index.strings("names"))}
    files = FileSet(stores, *find_shards(stores, entries, list(known)))
    paths, numbers, root = list(map(path_of, files.addresses)), [], ""
    for path in paths:
        ends = (path[cut:] for cut in range(len(path)) if not cut or path[cut - 1] == "/")
        if (shard := next(filter(known.__contains__, ends), None)) is None:
            raise StaleIndex(f"the index {name} is stale, or of other files: it lacks {path}")
        numbers.append(known[shard])
        root = path[: -len(shard) - 1]
    used = set(numbers)
    for shard in (shard for shard, number in known.items() if number not in used):
        if covered(entries, root, shard):
            raise MissingFile(
                f"{root}/{shard} is in the index {name}, and does not exist. Put it back, or "
                "write the index again with `hvd-data index`"
            )
    check_files(index, numbers, files, name)
    return files, only_files(index, numbers)
