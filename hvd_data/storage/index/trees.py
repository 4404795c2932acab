"""The index of a tree of files, from an archive, a bucket or a folder."""

import os
import posixpath
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Protocol, TypeVar

import numpy as np

from hvd_data.storage.addresses import is_web, joined, path_of, scheme_of, shown
from hvd_data.storage.errors import StorageError
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.members import PLAIN, ZIP_STORED, Contents, kind_of
from hvd_data.storage.formats.tar import read_tar
from hvd_data.storage.formats.zip import LONGEST_START, read_zip, unzipped_start
from hvd_data.storage.index.file import Index
from hvd_data.storage.index.file_check import origin_of, record_files, stale_file
from hvd_data.storage.index.host import Report
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.stores.access import Stores, in_threads
from hvd_data.storage.stores.contract import Info

T = TypeVar("T")

ARCHIVE, FOLDER = "an archive", "a folder"
HEAD = 16  # the bytes that tell an image
_DEEPEST, _LONGEST_PATH = 64, 4096


class Sieve(Protocol):
    """Which files are samples."""

    def enters(self, folder_name: bytes) -> bool: ...

    def by_name(self, name: bytes) -> bool | None:
        """None if only the content can tell."""

    def by_content(self, head: bytes) -> bool: ...

    def scan(self, root: str) -> tuple[Iterable[bytes], Iterable[bytes]]:
        """The paths of a local folder's folders and samples."""


def index_archive(files: FileSet, sieve: Sieve, report: Report) -> Index:
    is_near = not scheme_of(files.addresses[0])
    contents = _contents(files, sieve, report, is_near)
    members = _in_order({member.name: member for member in contents.members})  # the last one wins

    def head(number: int) -> bytes:
        _, start, length, _, coding, _ = members[number]
        stop = start + min(length, HEAD if coding == PLAIN else LONGEST_START)
        (data,), _ = files.fetch(0, [(start, stop)])
        return data if coding == PLAIN else unzipped_start(data, coding, HEAD)

    names = [member.name for member in members]
    index = _tree(files.name(0), names, contents.folders, sieve, head)
    # Only a link with an image's name, or a folder's, could have led to samples.
    links = [
        os.fsdecode(link)
        for link in contents.loose_links
        if sieve.by_name(_split(link)[1]) is not False and all(map(sieve.enters, link.split(b"/")))
    ]
    index.facts.update(holds=ARCHIVE, loose_links=links)
    is_zipped = any(member.coding != PLAIN for member in members)
    for fact in ("start", "length", *(("size", "coding", "checksum") if is_zipped else ())):
        index.put_numbers(f"row.{fact}", [getattr(member, fact) for member in members])
    record_files(index, files)
    return index


def compare_archive(
    index: Index, sieve: Sieve, name: str | None, files: FileSet, number: int
) -> None:
    """Lists the archive again. Each member must have its old name, size and place."""
    contents = _contents(files, sieve, lambda _: None, is_near=False)
    members = _in_order({member.name: member for member in contents.members})
    arrays, found = index.arrays, PackedStrings(member.name for member in members)
    starts, lengths, sizes, codings, checksums = (
        np.array([member[1:] for member in members], np.int64).reshape(-1, 5).T
    )
    # Where a stored member was indexed on a local disk, its start lies past its header.
    slack = (lengths - sizes).clip(min=0) * (codings == ZIP_STORED)
    if not (
        found.digest() == index.strings("names").digest()
        and np.array_equal(sizes, arrays.get("row.size", arrays["row.length"]))
        and np.array_equal(checksums, arrays.get("row.checksum", checksums))
        and ((starts <= arrays["row.start"]) & (arrays["row.start"] <= starts + slack)).all()
    ):
        raise stale_file(name, files, number, "has other members")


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
        return store.read(joined(root, os.fsdecode(names[number])), (0, HEAD))[0]

    index = _tree(shown(root), names, folders, sieve, head)
    own_name = os.path.basename(os.path.normpath(path_of(root)))
    index.facts.update(holds=FOLDER, origin=origin_of(root), name=own_name)
    index.put_numbers("row.size", [infos[name].size for name in names])
    index.put_numbers("row.version", [infos[name].version for name in names])
    if not scheme_of(root):
        paths = (os.path.join(root, folder) for folder in index.strings("folders"))
        index.put_numbers("folder.changed", list(in_threads(folder_change_time, paths)))
    return index


def folder_change_time(path: str) -> int:
    return os.stat(path).st_ctime_ns


def _contents(files: FileSet, sieve: Sieve, advance: Report, is_near: bool) -> Contents:
    file = files.open(0)
    kind = kind_of(file)
    if kind == "zip":
        contents = read_zip(file, is_near, files.stores.encoding)
        advance(file.size)
        return contents
    if kind == "parquet":
        raise StorageError(f"{file.name} is a Parquet file; read it with ImageShards")
    if kind is None and is_web(files.addresses[0]):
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
        inner,
        in_threads(lambda member: read_tar(file.again(), advance, member), inner, 4),
        strict=True,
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
    place: str,
    names: Sequence[bytes],
    folders: Iterable[bytes],
    sieve: Sieve,
    head: Callable[[int], bytes],
) -> Index:
    counts, marks = dict.fromkeys((b"", *folders), 0), []
    for path in chain(counts, names):  # before each folder above it gets an entry of its own
        if len(path) > _LONGEST_PATH or path.count(b"/") > _DEEPEST + 1:
            raise StorageError(
                f"{os.fsdecode(path[:60])}... in {place} lies more than {_DEEPEST} folders deep, "
                f"or has a path of more than {_LONGEST_PATH:,} bytes, the limits; move it up"
            )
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
