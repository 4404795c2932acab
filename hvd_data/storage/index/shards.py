"""The index of a set of shards: one for each file, joined."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.storage.addresses import path_of
from hvd_data.storage.errors import StorageError
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.members import ABSENT, kind_of
from hvd_data.storage.formats.webdataset import check_suffixes, index_tar_shard
from hvd_data.storage.index.file import Index
from hvd_data.storage.index.file_check import record_files, stale_file
from hvd_data.storage.index.host import Report
from hvd_data.storage.packed import PackedStrings, ranges
from hvd_data.storage.stores.access import in_threads

IsImage = Callable[[bytes], bool | None]  # by a member's name

HOLDS = "shards"
_FILLS = {"row.length": ABSENT, "row.unread": 1}  # for a shard that lacks the column
_STRINGS = {"keys": "row", "footers": "file", "names": "file"}
_FILES_AT_ONCE = 4  # each may hold a row group


def index_shards(files: FileSet, is_image: IsImage, report: Report) -> Index:
    index_one = partial(_index_shard, files, is_image, report)
    return joined_index(list(in_threads(index_one, range(len(files.infos)), _FILES_AT_ONCE)), files)


def compare_shard(
    index: Index, is_image: IsImage, name: str | None, files: FileSet, number: int
) -> None:
    """Indexes the shard again. Its samples, their places and their labels must be the same."""
    shard = _index_shard(files, is_image, lambda _: None, number)
    rows = slice(*index.bounds("file.rows")[number : number + 2])
    per_row = [array for array in index.arrays if array.startswith("row.")]
    if (
        shard.arrays["file.digest"].item() != index.arrays["file.digest"].item(number)
        or not all(np.array_equal(index.arrays[a][rows], _filled(shard, a)) for a in per_row)
        or any(
            array.any()
            for array_name, array in shard.arrays.items()
            if array_name.startswith("row.unread/") and array_name not in per_row
        )
    ):
        raise stale_file(name, files, number, "has other samples or labels")


def _index_shard(files: FileSet, is_image: IsImage, report: Report, number: int) -> Index:
    file = files.open(number)
    kind = kind_of(file)
    if kind == "tar":
        return index_tar_shard(file, report, is_image)
    if kind == "parquet":
        from hvd_data.storage.formats.parquet_index import index_parquet_shard  # needs pyarrow

        return index_parquet_shard(file, report)
    cure = "read it with ImageFolder" if kind == "zip" else "leave it out"
    raise StorageError(f"{file.name} is neither a tar nor a Parquet file; {cure}")


def joined_index(shards: Sequence[Index], files: FileSet) -> Index:
    index = Index({**shards[0].facts, "holds": HOLDS, "columns": {}})
    for number, shard in enumerate(shards):
        _check_alike(shards[0].facts, shard.facts, files.name(0), files.name(number))
        index.facts["columns"].update(shard.facts["columns"])
    if index.facts["format"] == "webdataset":
        check_suffixes(f"{files.name(0)} with the other shards", list(index.facts["columns"]))

    for name in sorted({name for shard in shards for name in shard.arrays}):
        strings, _, piece = name.partition(".")
        if strings not in _STRINGS:
            index.put_numbers(name, np.concatenate([_filled(shard, name) for shard in shards]))
            if name.startswith("row.unread/") and not index.arrays[name].any():
                del index.arrays[name]
        elif piece == "data":
            index.put_strings(strings, PackedStrings.joined([s.strings(strings) for s in shards]))
    names = list(map(path_of, files.addresses))
    root = os.path.commonprefix(names).rpartition("/")[0]  # noqa: RUF071 (they may be URLs)
    index.put_strings("names", PackedStrings(name[len(root) + 1 :] for name in names))
    record_files(index, files)
    return index


def only_files(index: Index, numbers: Sequence[int]) -> Index:
    """The index of those shards, in that order."""
    files = np.array(numbers, np.int64)
    if np.array_equal(files, np.arange(len(index.arrays["file.rows"]))):
        return index
    chosen = {"file": files}
    for level in ("row", "group"):
        if f"file.{level}s" in index.arrays:
            bounds = index.bounds(f"file.{level}s")
            chosen[level] = ranges(bounds[files], bounds[files + 1])
    part = Index({**index.facts, "columns": dict(index.facts["columns"])}, {}, index.checksum)
    for name, array in index.arrays.items():
        level, _, piece = name.partition(".")
        if level not in _STRINGS:
            part.arrays[name] = array[chosen[level]]
        elif piece == "data":
            part.put_strings(level, index.strings(level).take(chosen[_STRINGS[level]]))
    if index.facts["format"] == "webdataset":
        for column in index.facts["columns"]:
            lengths, unread = (part.arrays.get(f"row.{f}/{column}") for f in ("length", "unread"))
            if (lengths is not None and (lengths < 0).all()) or (
                unread is not None and unread.all()
            ):
                del part.facts["columns"][column]
    return part


def _filled(shard: Index, name: str) -> NDArray[Any]:
    if name in shard.arrays:
        return shard.arrays[name]
    return np.full(shard.arrays["file.rows"][0], _FILLS.get(name.partition("/")[0], 0), np.int8)


def _check_alike(first: dict[str, Any], other: dict[str, Any], name: str, other_name: str) -> None:
    for fact in ("format", "columns", "classes") if first["format"] == "parquet" else ("format",):
        if first[fact] != other[fact]:
            raise StorageError(
                f"the shards differ in their {fact}: {name} has {first[fact]!s:.200}, and "
                f"{other_name} has {other[fact]!s:.200}. Choose those that belong together"
            )
