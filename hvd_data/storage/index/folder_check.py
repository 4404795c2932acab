"""Whether the index of a folder still describes it, from far fewer requests than a listing."""

import os
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from hvd_data.storage.addresses import is_web, joined, scheme_of, shown
from hvd_data.storage.errors import StaleIndex
from hvd_data.storage.index.file import Index
from hvd_data.storage.index.trees import Sieve, folder_version
from hvd_data.storage.stores.access import Stores, in_threads

T = TypeVar("T")

_MOST_DATED, _MOST_LISTED, _FILES_TRIED = 4096, 16, 8
_FOLDERS_OF_A_STORE, _LARGEST_IN_A_STORE = 4, 2000


def check_folder(
    stores: Stores, root: str, index: Index, top: bytes, sieve: Sieve, index_name: str
) -> None:
    """`root` is the index's folder `top`."""
    prefix = os.fsdecode(top and top + b"/")
    names, bounds = index.strings("names"), index.bounds("folder.rows")
    numbers = {
        path[len(prefix) :]: number
        for number, path in enumerate(index.strings("folders"))
        if f"{path}/".startswith(prefix) and all(map(sieve.enters, _parts(path[len(prefix) :])))
    }
    sizes = {folder: int(bounds[n + 1] - bounds[n]) for folder, n in numbers.items()}

    def stale(path: str, sign: str) -> StaleIndex:
        where = shown(joined(root, path))
        return StaleIndex(f"the index {index_name} is stale, or of other files: {where} {sign}")

    def has_changed(folder: str) -> bool:
        try:
            version = folder_version(joined(root, folder))
        except FileNotFoundError:
            return bool(sizes[folder])
        versions = index.arrays.get("folder.version")
        return versions is None or version != versions.item(numbers[folder])

    def compare(folder: str) -> None:
        rows = np.arange(bounds[numbers[folder]], bounds[numbers[folder] + 1])
        known = _samples(list(map(os.path.basename, names.take(rows))), sieve)
        subfolders, files = _children(stores, joined(root, folder))
        inside = (
            os.path.join(folder, name) for name in subfolders if sieve.enters(os.fsencode(name))
        )
        for path in (path for path in inside if path not in numbers):
            raise stale(path, "is new")
        for name in sorted(known ^ _samples(files, sieve)):
            raise stale(os.path.join(folder, name), "is gone" if name in known else "is new")
        tops = {path.partition("/")[0] for path, size in sizes.items() if path and size}
        for name in sorted(tops - set(subfolders)) if not folder else ():
            raise stale(name, "is gone")

    def try_file(row: int) -> None:
        path = names[row][len(prefix) :]
        try:
            size = stores.of(root).stat(joined(root, path)).size
        except FileNotFoundError:
            raise stale(path, "is gone") from None
        if size and size != index.arrays["row.size"].item(row):
            raise stale(path, "has another size")

    if is_web(root):
        filled = _spread([numbers[folder] for folder in numbers if sizes[folder]], _FILES_TRIED)
        list(in_threads(try_file, [int(bounds[number + 1]) - 1 for number in filled]))
    elif scheme_of(root):
        small = [folder for folder in numbers if sizes[folder] <= _LARGEST_IN_A_STORE]
        list(in_threads(compare, _spread(small, _FOLDERS_OF_A_STORE)))
    else:
        dated = _spread(list(numbers), _MOST_DATED)
        changed = [
            f for f, is_so in zip(dated, in_threads(has_changed, dated), strict=True) if is_so
        ]
        list(in_threads(compare, _spread(changed, _MOST_LISTED)))


def _children(stores: Stores, address: str) -> tuple[list[str], list[str]]:
    if scheme_of(address):
        folders, files = stores.of(address).children(address)
        return folders, [name for name, _ in files]
    _, folders, names = next(os.walk(address), ("", [], []))  # which asks for no file's size
    return folders, names


def _samples(names: list[str], sieve: Sieve) -> set[str]:
    return {name for name in names if sieve.by_name(os.fsencode(name))}


def _parts(path: str) -> list[bytes]:
    return os.fsencode(path).split(b"/") if path else []


def _spread(values: Sequence[T], most: int) -> list[T]:
    """Evenly, from the first on."""
    count = min(len(values), most)
    return [values[number * len(values) // count] for number in range(count)]
