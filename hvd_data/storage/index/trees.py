"""The index of a tree of files, from an archive, a bucket or a folder."""

import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from hvd_data.storage.addresses import is_web, joined, path_of, scheme_of
from hvd_data.storage.errors import StorageError
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.members import PLAIN, Contents, kind_of
from hvd_data.storage.formats.tar import read_tar
from hvd_data.storage.formats.zip import read_zip, unzipped
from hvd_data.storage.index.file import Index
from hvd_data.storage.index.host import Report, origin_of, record_files
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.access import OpenFile, Stores, in_threads
from hvd_data.storage.stores.contract import Info

T = TypeVar("T")

ARCHIVE, FOLDER = "an archive", "a folder"
_HEAD = 16


class Sieve(Protocol):
    """Which files are samples."""

    def enters(self, folder_name: bytes) -> bool: ...

    def by_name(self, name: bytes) -> bool | None:
        """None if only the content can tell."""

    def by_content(self, head: bytes) -> bool: ...

    def scan(self, root: str) -> tuple[Iterable[bytes], Iterable[bytes]]:
        """The paths of a local folder's folders and samples."""


def index_archive(files: FileSet, sieve: Sieve, report: Report) -> Index:
    address, info = files.addresses[0], files.infos[0]
    opened = partial(OpenFile, files.stores, address, info)
    contents = _contents(opened, address, sieve, report)
    members = _in_order({member.name: member for member in contents.members})  # the last one wins

    def head(number: int) -> bytes:
        _, start, length, size, coding, checksum = members[number]
        if not 0 < max(length, size) <= LARGEST_MEMBER:
            return b""
        span = start, start + (min(length, _HEAD) if coding == PLAIN else length)
        data = files.stores.read(address, span, info)
        return data if coding == PLAIN else unzipped(data, coding, size, checksum) or b""

    index = _tree([member.name for member in members], contents.folders, sieve, head)
    # Only a link with an image's name, or a folder's, could have led to samples.
    links = [n for n in contents.loose_links if sieve.by_name(posixpath.basename(n)) is not False]
    index.facts.update(holds=ARCHIVE, loose_links=list(map(os.fsdecode, links[:100])))
    is_zipped = any(member.coding != PLAIN for member in members)
    for fact in ("start", "length", *(("size", "coding", "checksum") if is_zipped else ())):
        index.put_numbers(f"row.{fact}", [getattr(member, fact) for member in members])
    record_files(index, files)
    return index


def index_folder(stores: Stores, root: str, sieve: Sieve, advance: Callable[[int], None]) -> Index:
    """`advance` is told the files that were just found."""
    store, infos = stores.of(root), dict[bytes, Info]()

    def info_of(name: bytes) -> Info:
        try:
            return store.stat(joined(root, os.fsdecode(name)))
        except OSError:
            return Info(0, 0)  # reading it will say what is wrong

    if scheme_of(root):
        top = store.children(root)
        tops = [name for name in top.folders if sieve.enters(os.fsencode(name))]
        folders = list(map(os.fsencode, tops))
        infos.update((os.fsencode(name), info) for name, info in top.files)
        below = in_threads(lambda name: store.children(joined(root, name), deep=True), tops)
        for name, children in zip(tops, below, strict=True):
            folders += [os.fsencode(f"{name}/{folder}") for folder in children.folders]
            infos.update((os.fsencode(f"{name}/{file}"), info) for file, info in children.files)
            advance(len(children.files))
    else:
        folders, found = map(list, sieve.scan(root))
        for path, info in zip(found, in_threads(info_of, found), strict=True):
            infos[path] = info
            advance(1)
    names = _in_order({name: name for name in infos})

    def head(number: int) -> bytes:
        if not infos[names[number]].size:
            return b""
        return store.read(joined(root, os.fsdecode(names[number])), (0, _HEAD))[0]

    index = _tree(names, folders, sieve, head)
    own_name = os.path.basename(os.path.normpath(path_of(root)))
    index.facts.update(holds=FOLDER, origin=origin_of(root), name=own_name)
    index.put_numbers("row.size", [infos[name].size for name in names])
    index.put_numbers("row.version", [infos[name].version for name in names])
    if not scheme_of(root):
        paths = (os.path.join(root, folder) for folder in index.strings("folders"))
        index.put_numbers("folder.version", list(in_threads(folder_version, paths)))
    return index


def folder_version(path: str) -> int:
    return os.stat(path).st_mtime_ns % 2**63


def _contents(
    opened: Callable[[], OpenFile], address: str, sieve: Sieve, advance: Callable[[int], None]
) -> Contents:
    file = opened()
    kind = kind_of(file)
    if kind == "zip":
        contents = read_zip(file, is_near=not scheme_of(address))
        advance(file.size)
        return contents
    if kind == "parquet":
        raise StorageError(f"{file.name} is a Parquet file; read it with ImageShards")
    if kind is None and is_web(address):
        file_or_page = "is no zip or tar, and a web server lists nothing"
        raise StorageError(f"{file.name} {file_or_page}. For a folder there, give index=")
    if kind is None:
        raise NotADirectoryError(
            f"{file.name} is a file; give the folder that holds the images, or a zip or tar of it"
        )
    contents = read_tar(file, advance)
    names = [posixpath.basename(member.name) for member in contents.members]
    if any(map(sieve.by_name, names)):
        return contents
    # A tar of tars, as ImageNet's: each is a folder.
    inner = [m for m, name in zip(contents.members, names, strict=True) if _is_tar(name)]
    for outer, found in zip(
        inner, in_threads(lambda member: read_tar(opened(), advance, member), inner, 4), strict=True
    ):
        prefix = outer.name[: -len(b".tar")] + b"/"
        contents.members += [m._replace(name=prefix + m.name) for m in found.members]
        contents.folders += [(prefix + folder).rstrip(b"/") for folder in (b"", *found.folders)]
        contents.loose_links += [prefix + link for link in found.loose_links]
    return contents


def _is_tar(name: bytes) -> bool:
    return name.endswith(b".tar") and not name.startswith(b".")


def _in_order(by_name: dict[bytes, T]) -> list[T]:
    """By folder, then by name. No name has a zero, which sorts before every other byte."""
    return [by_name[name] for name in sorted(by_name, key=lambda n: b"\0".join(_split(n)))]


def _split(path: bytes) -> tuple[bytes, bytes]:
    folder, _, name = path.rpartition(b"/")
    return folder, name


def _tree(
    names: Sequence[bytes], folders: Iterable[bytes], sieve: Sieve, head: Callable[[int], bytes]
) -> Index:
    counts, marks = dict.fromkeys((b"", *folders), 0), []
    for path in names:
        folder, name = _split(path)
        counts[folder] = counts.get(folder, 0) + 1
        marks.append(sieve.by_name(name))
    unsure = [number for number, mark in enumerate(marks) if mark is None]
    for number, start in zip(unsure, in_threads(head, unsure), strict=True):
        marks[number] = sieve.by_content(start)
    for folder in list(counts):
        while (folder := _split(folder)[0]) not in counts:
            counts[folder] = 0
    index = Index()
    index.put_strings("names", PackedStrings(names))
    index.put_numbers("row.mark", list(map(bool, marks)))
    index.put_strings("folders", PackedStrings(sorted(counts)))
    index.put_numbers("folder.rows", [counts[folder] for folder in sorted(counts)])
    return index
