"""WebDataset and Parquet shards as one table, whose columns are parts."""

import hashlib
from collections import defaultdict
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
from hvd_data.storage.index.file_check import check_files, check_holds
from hvd_data.storage.index.host import host_index, read_index
from hvd_data.storage.index.shards import HOLDS, IsImage, compare_shard, index_shards, only_files
from hvd_data.storage.index.spot_checks import ParquetSpotCheck, WebDatasetSpotCheck
from hvd_data.storage.parts import Members
from hvd_data.storage.places.patterns import Sweep, expanded, find_shards
from hvd_data.storage.stores.access import Stores


class ShardTable:
    """`columns` maps each name to "member", "number", "image", "binary" or "value"."""

    def __init__(self, files: FileSet, index: Index, entries: list[str]) -> None:
        self.files, self._index = files, index
        self.name = _name_of(entries)
        self.columns: dict[str, str] = index.facts["columns"]
        self.is_parquet = index.facts["format"] == "parquet"
        self.bounds = index.bounds("file.rows")
        self._keys = None if self.is_parquet else index.strings("keys")
        spot_check = ParquetSpotCheck if self.is_parquet else WebDatasetSpotCheck
        self._spot_check = spot_check(files, index) if files.uncompared else None

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def digest(self) -> str:
        """Of the samples and their order, whatever the files are called."""
        digests = self._index.arrays["file.digest"].astype("<i8")
        return hashlib.sha256(digests.tobytes()).hexdigest()[:16]

    @property
    def has_only_paths(self) -> list[str]:
        """The columns of images in which the first shard has no bytes at all."""
        columns: list[str] = self._index.facts.get("without_bytes", [])
        return columns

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
        part = self._part(columns)
        part.spot_check = self._spot_check
        return part

    def _part(self, columns: Sequence[str]) -> Members:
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
    is_image: IsImage,
    storage_options: Mapping[str, Any] | None = None,
    index: Address | None = None,
    disk_cache: str | int | None = None,
    check: Callable[[Sweep], None] | None = None,
) -> ShardTable:
    """`check` may refuse what a folder or a glob took in, before anything is read."""
    budget, entries = disk_budget(disk_cache), expanded(files)
    stores, given, known, name = Stores(storage_options, entries[0]), None, None, ""
    if index is not None:
        address = absolute(normalised(index))
        given, name = read_index(stores, address), shown(address)
        check_holds(given, HOLDS, name)
        known = list(given.strings("names"))
    addresses, infos, sweeps = find_shards(stores, entries, known)
    if given is not None:
        given = only_files(given, _numbers_in(known or [], addresses, sweeps, name))
    if check is not None:
        for sweep in sweeps:
            check(sweep)
    found = FileSet(stores, addresses, infos)
    build = partial(index_shards, found, is_image)
    table = given or host_index(found, HOLDS, _name_of(entries), build)
    compare = partial(compare_shard, table, is_image, name or None)
    found.prepare(table.arrays, compare, budget)
    if given is not None:
        check_files(given, found, name, compare)
    return ShardTable(found, table, entries)


def _name_of(entries: list[str]) -> str:
    return shown(entries[0]) + (f" and {len(entries) - 1:,} more" if len(entries) > 1 else "")


def _numbers_in(
    shards: list[str], addresses: list[str], sweeps: list[Sweep], name: str
) -> list[int]:
    """Each file's number among the index's `shards`, which are paths from some folder."""
    known, numbers, root = {shard: number for number, shard in enumerate(shards)}, [], ""
    for path in map(path_of, addresses):
        ends = (path[cut:] for cut in range(len(path)) if not cut or path[cut - 1] == "/")
        if (shard := next(filter(known.__contains__, ends), None)) is None:
            raise StaleIndex(f"the index {name} is stale, or of other files: it lacks {path}")
        numbers.append(known[shard])
        root = path[: -len(shard) - 1]
    used, by_folder = set(numbers), defaultdict(list)
    for sweep in sweeps:
        by_folder[path_of(sweep.folder)].append(sweep)
    for path in (f"{root}/{shard}" for shard, number in known.items() if number not in used):
        for cut in (cut for cut, letter in enumerate(path) if letter == "/"):
            if any(sweep.takes(path[cut + 1 :]) for sweep in by_folder.get(path[:cut], ())):
                raise MissingFile(
                    f"{path} is in the index {name}, and does not exist. Put it back, or write "
                    "the index again with `hvd-data index`"
                )
    return numbers
