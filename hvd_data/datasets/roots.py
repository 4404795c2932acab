"""A dataset's root, wherever it lies: the same tree gives the same images in the same order."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from hvd_data.datasets import scanning
from hvd_data.datasets.scanning import IMAGES
from hvd_data.order.keys import Indices
from hvd_data.runtime.progress import Progress
from hvd_data.storage.addresses import Address, absolute, joined, normalised, scheme_of, shown
from hvd_data.storage.cache.disk import disk_budget
from hvd_data.storage.loose import LooseFiles
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.parts import Part
from hvd_data.storage.places.locating import locate
from hvd_data.storage.places.trees import Tree, open_tree
from hvd_data.storage.stores.access import Stores


@dataclass(frozen=True)
class Found:
    """Images by their paths from the root."""

    paths: PackedStrings
    rows: Indices | None = None  # in the root's index, where that is known already


class Root(ABC):
    name: str  # as the user gave it, less any secret

    @abstractmethod
    def entries(self, folder: str = "") -> tuple[list[str], list[str]]:
        """The sorted names of the folders and of the images in one folder."""

    @abstractmethod
    def image_folders(self, folder: str = "") -> list[str]:
        """Those of the folders that hold an image at any depth."""

    @abstractmethod
    def images(self, folders: Sequence[str] = ("",)) -> tuple[Found, list[int]]:
        """The images under each folder in turn, in torchvision's order, and how many each has."""

    def all_images(self) -> PackedStrings:
        return self.images()[0].paths

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def is_file(self, path: str) -> bool: ...

    @abstractmethod
    def files(self, folder: str) -> list[str]:
        """The names of all kinds of file in a folder that exists."""

    @abstractmethod
    def inside(self, folder: str) -> "Root": ...

    @abstractmethod
    def part(self, found: Found) -> Part:
        """The way to their bytes."""


def open_listed(
    root: Address | Root,
    storage_options: Mapping[str, Any] | None = None,
    index: Address | None = None,
    disk_cache: str | int | None = None,
) -> Callable[[PackedStrings], Part]:
    """From paths that are known already to their bytes. A store's folder is not listed for that."""
    if not isinstance(root, Root):
        address = normalised(root)
        stores = Stores(storage_options, address)
        if scheme_of(address) and index is None and locate(stores, address, True).archive is None:
            return partial(LooseFiles, stores, address, disk_budget=disk_budget(disk_cache))
    place = open_root(root, storage_options, index, disk_cache)
    return lambda paths: place.part(Found(paths))


def open_root(
    root: Address | Root,
    storage_options: Mapping[str, Any] | None = None,
    index: Address | None = None,
    disk_cache: str | int | None = None,
) -> Root:
    if isinstance(root, Root):
        return root
    address, budget = normalised(root), disk_budget(disk_cache)
    stores = Stores(storage_options, address)
    place = locate(stores, absolute(address), index is not None)
    if place.is_local_folder:
        folder = scanning.existing_folder(address)
        if index is None:
            return FolderRoot(folder, stores, budget)
    index_address = None if index is None else absolute(normalised(index))
    return TreeRoot(shown(address), open_tree(stores, place, IMAGES, index_address, budget))


class FolderRoot(Root):
    """A local folder, scanned as it is now."""

    def __init__(self, name: str, stores: Stores, disk_budget: int | None) -> None:
        self.name, self._stores, self._disk_budget = name, stores, disk_budget

    def entries(self, folder: str = "") -> tuple[list[str], list[str]]:
        with Progress(f"scanning {self.name}", "files") as progress:
            folders, images = scanning.read_folder(os.fsencode(joined(self.name, folder)), progress)
        return list(map(os.fsdecode, folders)), list(map(os.fsdecode, images))

    def image_folders(self, folder: str = "") -> list[str]:
        return scanning.image_folders(joined(self.name, folder))

    def images(self, folders: Sequence[str] = ("",)) -> tuple[Found, list[int]]:
        top, counts = os.fsencode(self.name), []

        def paths(progress: Progress) -> Iterator[bytes]:
            for folder in folders:
                count = 0
                for path in scanning.images_under(top, os.fsencode(folder), progress):
                    count += 1
                    yield path
                counts.append(count)

        with Progress(f"scanning {self.name}", "files") as progress:
            return Found(PackedStrings(paths(progress))), counts

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self.name, path))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(os.path.join(self.name, path))

    def files(self, folder: str) -> list[str]:
        with os.scandir(os.path.join(self.name, folder)) as entries:
            return [entry.name for entry in entries if not entry.is_dir()]

    def inside(self, folder: str) -> Root:
        return FolderRoot(joined(self.name, folder), self._stores, self._disk_budget)

    def part(self, found: Found) -> Part:
        return LooseFiles(self._stores, absolute(self.name), found.paths, None, self._disk_budget)


class TreeRoot(Root):
    """An archive, a bucket, or a folder with an index."""

    def __init__(self, name: str, tree: Tree) -> None:
        self.name, self.tree = name, tree
        self._names_in: dict[str, frozenset[str]] = {}

    def entries(self, folder: str = "") -> tuple[list[str], list[str]]:
        path = _tidy(folder)
        rows, _ = self.tree.samples([path])
        names = map(os.path.basename, self.tree.paths(rows))
        return [os.fsdecode(name) for name in self._subfolders[path]], list(names)

    def image_folders(self, folder: str = "") -> list[str]:
        path = _tidy(folder)
        return [
            os.fsdecode(name)
            for name in self._subfolders[path]
            if any(map(self.tree.count, self._under(os.path.join(path, name))))
        ]

    def images(self, folders: Sequence[str] = ("",)) -> tuple[Found, list[int]]:
        below = [sorted(self._under(_tidy(folder))) for folder in folders]
        rows, counts = self.tree.samples(path for paths in below for path in paths)
        ends = np.append(0, np.cumsum(counts))[np.cumsum([0, *map(len, below)])]
        return Found(self.tree.paths(rows), rows), np.diff(ends).tolist()

    def is_folder(self, path: str) -> bool:
        return _tidy(path) in self.tree.folders

    def is_file(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if folder not in self._names_in:
            self._names_in[folder] = frozenset(self.files(folder) if self.is_folder(folder) else ())
        return name in self._names_in[folder]

    def files(self, folder: str) -> list[str]:
        return list(self.tree.file_names(_tidy(folder)))

    def inside(self, folder: str) -> Root:
        return TreeRoot(joined(self.name, folder), self.tree.inside(os.fsdecode(_tidy(folder))))

    def part(self, found: Found) -> Part:
        rows = self.tree.rows_of(found.paths) if found.rows is None else found.rows
        return self.tree.part(rows, found.paths)

    @cached_property
    def _subfolders(self) -> dict[bytes, list[bytes]]:
        children: dict[bytes, list[bytes]] = {path: [] for path in self.tree.folders}
        for path in self.tree.folders:
            parent, _, name = path.rpartition(b"/")
            if name and IMAGES.enters(name):
                children[parent].append(name)
        return children

    def _under(self, folder: bytes) -> Iterator[bytes]:
        pending = [folder]
        while pending:
            yield (path := pending.pop())
            pending += [os.path.join(path, name) for name in self._subfolders[path]]


def _tidy(folder: str) -> bytes:
    path = os.fsencode(os.path.normpath(folder))
    return b"" if path == b"." else path
