"""Whether the index of a folder still describes it."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from hvd_data.storage.addresses import is_web, joined, scheme_of, shown
from hvd_data.storage.audit import Step
from hvd_data.storage.errors import AccessDenied, StaleIndex
from hvd_data.storage.index.file import Index
from hvd_data.storage.index.file_check import origin_of
from hvd_data.storage.index.trees import HEAD, Sieve, folder_change_time
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.stores.access import Stores, change_between, check_unchanged
from hvd_data.storage.stores.contract import Info

_FILES_TRIED = 8


class FolderCheck:
    """The steps of an audit. `root` is the index's folder `top`, and paths start there.

    `name` is that of the user's index; without one, the index is a listing that was just made.
    """

    def __init__(
        self, stores: Stores, root: str, index: Index, top: bytes, sieve: Sieve, name: str | None
    ) -> None:
        self._stores, self._root, self._index = stores, root, index
        self._sieve, self._name = sieve, name
        self._prefix = os.fsdecode(top and top + b"/")
        self.is_of_this_copy = index.facts["origin"] == origin_of(
            root[: len(root) - len(self._prefix)]
        )
        # Each row's version in this place, once a listing or a request has told it.
        versions = index.arrays["row.version"]
        self.seen = np.zeros(len(versions), np.int64) if name else versions.astype(np.int64)
        self._can_list = not is_web(root)

    def steps(self) -> list[Step]:
        if not scheme_of(self._root):
            return [partial(self._compare_local, folder) for folder in self._numbers]
        if self._can_list:
            return [partial(self._compare_listed, top, True) for top in self._tops]
        filled = [rows[-1] for rows in map(self._rows, self._numbers) if rows]
        step = max(len(filled) // _FILES_TRIED, 1)
        return [partial(self._try_file, row) for row in filled[::step]]

    def steps_again(self) -> list[Step]:
        """For a running job on a remote folder, which only the files that it knows can harm."""
        if self._can_list:
            return [partial(self._compare_listed, top, False) for top in self._tops]
        return [partial(self.confirm, row) for row in np.flatnonzero(self.seen).tolist()]

    def expected(self, row: int) -> Info:
        indexed = self._index.arrays["row.version"].item(row) if self.is_of_this_copy else 0
        return Info(self._index.arrays["row.size"].item(row), self.seen.item(row) or indexed)

    def confirm(self, row: int, found: Info | None = None) -> None:
        """That the file is the one that was indexed, which a cache may then stand in for."""
        address = joined(self._root, self._path(row))
        try:
            found = found or self._stores.of(address).stat(address)
        except FileNotFoundError:
            self.seen[row] = 0  # reading it will say so
            return
        self.check_file(row, found)
        self.seen[row] = found.version

    def check_file(self, row: int, found: Info) -> None:
        expected = self.expected(row)
        if change := change_between(expected, found):
            if self._name is not None:
                raise self._stale(self._path(row), f"was replaced or cut: {change}")
            check_unchanged(joined(self._root, self._path(row)), found, expected)

    def _path(self, row: int) -> str:
        return self._names[row][len(self._prefix) :]

    def _compare_local(self, folder: str) -> None:
        address, times = joined(self._root, folder), self._index.arrays.get("folder.changed")
        with suppress(FileNotFoundError):
            if times is not None and folder_change_time(address) == times[self._numbers[folder]]:
                return
        _, folders, names = next(os.walk(address), ("", [], []))  # which asks for no file's size
        self._compare_names([folder], {posixpath.join(folder, name) for name in names})
        for path in self._new_folders(folder, folders):
            if any(self._sieve.scan(joined(self._root, path))[1]):
                raise self._stale(path, "is new")

    def _compare_listed(self, top: str, is_whole: bool) -> None:
        try:
            folders, files = self._listed(top)
        except AccessDenied:  # keys may be allowed to read and not to list
            self._can_list = False
            self.seen[[row for _, row in self._samples(self._tops[top])]] = 0
            return
        if is_whole:
            self._compare_names(self._tops[top], set(files))
            for path in self._new_folders("", [] if top else folders):
                if any(map(self._is_sample, self._listed(path)[1])):
                    raise self._stale(path, "is new")
        for path, row in self._samples(self._tops[top]):
            if path in files:
                self.confirm(row, files[path])
            else:
                self.seen[row] = 0

    def _listed(self, top: str) -> tuple[list[str], dict[str, Info]]:
        """The root alone, or one of its folders with all that lies below."""
        folders, files = self._stores.of(self._root).children(joined(self._root, top), bool(top))
        return folders, {posixpath.join(top, name): info for name, info in files}

    def _compare_names(self, folders: list[str], paths: set[str]) -> None:
        known = {path for path, _ in self._samples(folders)}
        for path in sorted(known - paths):
            raise self._stale(path, "is gone")
        for path in filter(self._is_sample, sorted(paths - known)):
            raise self._stale(path, "is new")

    def _try_file(self, row: int) -> None:
        path = self._path(row)
        try:
            size = self._stores.of(self._root).stat(joined(self._root, path)).size
        except FileNotFoundError:
            raise self._stale(path, "is gone") from None
        if size and size != self.expected(row).size:
            raise self._stale(path, "has another size")

    def _new_folders(self, folder: str, names: list[str]) -> Iterator[str]:
        paths = (posixpath.join(folder, name) for name in names)
        return (path for path in paths if path not in self._numbers and self._enters(path))

    def _is_sample(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if (is_so := self._enters(folder) and self._sieve.by_name(os.fsencode(name))) is not None:
            return is_so
        address = joined(self._root, path)
        if not scheme_of(address) and not os.path.isfile(address):
            return False
        return self._sieve.by_content(self._stores.of(address).read(address, (0, HEAD))[0])

    def _enters(self, path: str) -> bool:
        return not path or all(map(self._sieve.enters, os.fsencode(path).split(b"/")))

    def _samples(self, folders: list[str]) -> Iterator[tuple[str, int]]:
        marks = self._index.arrays["row.mark"]
        for rows in map(self._rows, folders):
            own = rows.start + np.flatnonzero(marks[rows.start : rows.stop])
            yield from zip(
                self._names.take(own, len(os.fsencode(self._prefix))), own.tolist(), strict=True
            )

    def _rows(self, folder: str) -> range:
        number = self._numbers[folder]
        return range(*self._index.bounds("folder.rows")[number : number + 2].tolist())

    def _stale(self, path: str, sign: str) -> StaleIndex:
        where = shown(joined(self._root, path))
        return StaleIndex(f"the index {self._name} is stale, or of other files: {where} {sign}")

    @cached_property
    def _names(self) -> PackedStrings:
        return self._index.strings("names")

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """Of the folders that a dataset enters."""
        paths = enumerate(self._index.strings("folders"))
        own = {p[len(self._prefix) :]: n for n, p in paths if f"{p}/".startswith(self._prefix)}
        return {path: number for path, number in own.items() if self._enters(path)}

    @cached_property
    def _tops(self) -> dict[str, list[str]]:
        """The folders that each listing covers."""
        covered = defaultdict(list)
        for folder in self._numbers:
            covered[folder.partition("/")[0]].append(folder)
        return covered
