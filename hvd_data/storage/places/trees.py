"""A tree of files, the same whether it lies in an archive, a bucket or an indexed folder."""

import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.order.keys import Indices
from hvd_data.runtime.progress import Progress
from hvd_data.storage.addresses import joined, path_of, scheme_of, shown
from hvd_data.storage.audit import Audit
from hvd_data.storage.errors import StorageError
from hvd_data.storage.files import FileSet
from hvd_data.storage.index.file import Index
from hvd_data.storage.index.file_check import check_files, check_holds
from hvd_data.storage.index.folder_check import FolderCheck
from hvd_data.storage.index.host import host_index, read_index, slow_without_index
from hvd_data.storage.index.spot_checks import ArchiveSpotCheck
from hvd_data.storage.index.trees import (
    ARCHIVE,
    FOLDER,
    Sieve,
    compare_archive,
    index_archive,
    index_folder,
)
from hvd_data.storage.loose import Listed, LooseFiles
from hvd_data.storage.packed import PackedStrings, is_run, ranges
from hvd_data.storage.parts import Members, Part, Zipped
from hvd_data.storage.places.locating import Place
from hvd_data.storage.stores.access import Stores


@dataclass(frozen=True, eq=False)
class Tree:
    """The folder `top` of an index. Paths start there, and a row is a file of the index."""

    stores: Stores
    place: Place
    index: Index
    top: bytes
    archive: FileSet | None
    disk_budget: int | None
    check: FolderCheck | None = None  # of a folder
    audit: Audit | None = None

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.place.name, self.place.inner)))

    @cached_property
    def folders(self) -> dict[bytes, range]:
        """Each folder's own files, in the order of the paths' bytes. The top is `b""`."""
        bounds, prefix = self.index.bounds("folder.rows").tolist(), self._prefix
        paths = map(os.fsencode, self.index.strings("folders"))
        return {
            path[len(prefix) :]: range(bounds[number], bounds[number + 1])
            for number, path in enumerate(paths)
            if path == self.top or path.startswith(prefix)
        }

    def count(self, folder: bytes) -> int:
        rows = self.folders[folder]
        return int(np.count_nonzero(self.index.arrays["row.mark"][rows.start : rows.stop]))

    def samples(self, folders: Iterable[bytes]) -> tuple[Indices, Indices]:
        """The rows of the samples in those folders, and how many each folder has."""
        folders = list(folders)
        own = [self.folders[folder] for folder in folders]
        starts = np.array([rows.start for rows in own], np.int64)
        stops = np.array([rows.stop for rows in own], np.int64)
        marks = self.index.arrays["row.mark"]
        counts = np.array(list(map(self.count, folders)), np.int64)
        rows = ranges(starts, stops)
        return rows if counts.sum() == len(rows) else rows[marks[rows] != 0], counts

    def paths(self, rows: Indices) -> PackedStrings:
        return self._names.take(rows, len(self._prefix))

    def rows_of(self, paths: Iterable[str]) -> Indices:
        """-1 for a path that is no file of the tree."""
        skip = len(os.fsdecode(self._prefix))
        rows = {name[skip:]: row for row, name in self._own_names()}
        return np.fromiter((rows.get(os.path.normpath(path), -1) for path in paths), np.int64)

    def file_names(self, folder: bytes) -> PackedStrings:
        rows, path = self.folders[folder], self._prefix + (folder and folder + b"/")
        return self._names.take(np.arange(rows.start, rows.stop), len(path))

    def inside(self, folder: str) -> "Tree":
        place = self.place
        if self.archive is None:
            place = replace(place, address=joined(place.address, folder))
        else:
            place = replace(place, inner=joined(place.inner, folder))
        return replace(self, place=place, top=(self._prefix + os.fsencode(folder)).rstrip(b"/"))

    def part(self, rows: Indices, paths: PackedStrings) -> Part:
        """`paths` are those of `rows`. A row of -1 is a file that the tree lacks."""
        lacking = rows < 0
        chosen = slice(rows[0], rows[-1] + 1) if is_run(rows) and not lacking.any() else rows

        def column(fact: str) -> NDArray[Any]:
            values = self.index.arrays[f"row.{fact}"]
            if not lacking.any():
                return values[chosen]
            found = np.zeros(len(rows), values.dtype)
            found[~lacking] = values[rows[~lacking]]
            return found

        if self.archive is None:
            root, listed = self.place.address, None
            if self.check is not None and scheme_of(root) and not lacking.any():
                listed = Listed(column("size"), rows, self.check)
            return LooseFiles(self.stores, root, paths, listed, self.disk_budget, self.audit)
        zipped = None
        if "row.coding" in self.index.arrays and column("coding").any():
            zipped = Zipped(column("size"), column("coding"), column("checksum"))
        lengths = column("length")
        if lacking.any():
            lengths = np.where(lacking, -1, lengths.astype(np.int64))
        name = partial(_member_name, self.name, paths)
        bounds = np.array([0, len(rows)])
        part = Members(self.archive, bounds, column("start"), lengths, name, zipped)
        if self.archive.uncompared:
            part.spot_check = ArchiveSpotCheck(self.archive, self.index, rows)
        return part

    def _own_names(self) -> Iterator[tuple[int, str]]:
        for rows in self.folders.values():
            yield from zip(rows, self._names.take(np.arange(rows.start, rows.stop)), strict=True)

    @property
    def _prefix(self) -> bytes:
        return self.top and self.top + b"/"

    @cached_property
    def _names(self) -> PackedStrings:
        return self.index.strings("names")


def open_tree(
    stores: Stores, place: Place, sieve: Sieve, index_address: str | None, disk_budget: int | None
) -> Tree:
    index, name = None, index_address and shown(index_address)
    if index_address is not None:
        index = read_index(stores, index_address)
        check_holds(index, FOLDER if place.archive is None else ARCHIVE, shown(index_address))
    if place.archive is None:
        started = time.monotonic()
        tree = Tree(stores, place, index or _listed(stores, place, sieve), b"", None, disk_budget)
        tree = _at_own_folder(tree) if name else tree
        check = FolderCheck(stores, place.address, tree.index, tree.top, sieve, name)
        # A local file's version is looked at with each read, so its pickle needs no index.
        audit = Audit(check.steps_again, started) if scheme_of(place.address) else Audit()
        audit.start(check.steps() if name else ())
        return replace(tree, check=check, audit=audit)
    archive = FileSet(stores, [place.address], [place.archive])
    index = index or host_index(archive, "tree", place.name, partial(index_archive, archive, sieve))
    compare = partial(compare_archive, index, sieve, name)
    archive.prepare(index.arrays, compare, disk_budget)
    if name:
        check_files(index, archive, name, compare)
    tree = Tree(stores, place, index, os.fsencode(place.inner), archive, disk_budget)
    _check_inner(tree)
    return tree


def _listed(stores: Stores, place: Place, sieve: Sieve) -> Index:
    with (
        slow_without_index(place.name, "each process"),
        Progress(f"listing {place.name}", "files") as progress,
    ):
        index = index_folder(stores, place.address, sieve, progress.advance)
    if len(index.arrays["folder.rows"]) == 1 and not len(index.arrays["row.mark"]):
        raise FileNotFoundError(f"there is nothing at {place.name}; check the path")
    return index


def _check_inner(tree: Tree) -> None:
    inner = tree.place.inner
    links = [
        n for n in tree.index.facts["loose_links"] if f"{n}/".startswith(inner and f"{inner}/")
    ]
    if links:
        raise StorageError(
            f"{links[0]!r} in {tree.place.name} is a link to no file of the archive, so samples "
            "may be missing. Write it with `tar --dereference`, or with `zip` and no -y"
        )
    if not tree.folders:
        tops = [name for name in tree.index.strings("folders") if name and "/" not in name]
        raise FileNotFoundError(
            f"{tree.place.name} has no folder {inner!r}; at its top it has "
            f"{', '.join(map(repr, tops[:8])) or 'none'}"
        )


def _at_own_folder(tree: Tree) -> Tree:
    """The index of `data` also serves `data/train`."""
    _, found, below = path_of(tree.place.address).rpartition(f"/{tree.index.facts['name']}/")
    inner = replace(tree, top=os.fsencode(below.strip("/")))
    return inner if found and inner.folders else tree


def _member_name(root: str, paths: PackedStrings, index: int) -> str:
    return f"{root}/{paths[index]}"
