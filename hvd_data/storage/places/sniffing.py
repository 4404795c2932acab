"""Telling shards from a tree of images, from a first look. Only the commands need to guess."""

import os
from collections import deque
from contextlib import suppress

from hvd_data.storage.addresses import absolute, is_web, joined, scheme_of
from hvd_data.storage.files import FileSet
from hvd_data.storage.formats.members import Member, kind_of
from hvd_data.storage.formats.tar import read_tar
from hvd_data.storage.index.trees import Sieve
from hvd_data.storage.places.locating import locate
from hvd_data.storage.places.patterns import is_pattern, is_shard_name
from hvd_data.storage.stores.access import OpenFile, Stores

_FOLDERS_SEEN, _MEMBERS_SEEN = 16, 64


class _SeenEnough(Exception):
    pass


def holds_shards(stores: Stores, address: str, sieve: Sieve) -> bool:
    if is_pattern(address):
        return True
    if is_web(address) and not is_shard_name(os.path.basename(address).partition("?")[0]):
        return False
    place = locate(stores, absolute(address))
    if place.archive is None:
        return _folder_holds_shards(stores, place.address, sieve)
    file = FileSet(stores, [place.address], [place.archive]).open(0)
    kind = kind_of(file)
    if kind == "parquet":
        from hvd_data.storage.formats.parquet import has_bytes  # needs pyarrow

        return has_bytes(file)
    return kind == "tar" and not place.inner and _is_webdataset(file, sieve)


def _folder_holds_shards(stores: Stores, root: str, sieve: Sieve) -> bool:
    """If it has some, and no images have been seen."""
    pending, has_shards = deque([root]), False
    for _ in range(_FOLDERS_SEEN):
        if not pending:
            break
        folder = pending.popleft()
        if scheme_of(folder):
            folders, files = stores.of(folder).children(folder)
            names = [name for name, _ in files]
        else:
            _, folders, names = next(os.walk(folder), ("", [], []))
        if any(sieve.by_name(os.fsencode(name)) for name in names):
            return False
        has_shards |= any(map(is_shard_name, names))
        pending += [joined(folder, name) for name in folders if sieve.enters(os.fsencode(name))]
    return has_shards


def _is_webdataset(file: OpenFile, sieve: Sieve) -> bool:
    """If its images lie in no folder, or come with classes."""
    names: list[bytes] = []

    def visit(member: Member) -> None:
        names.append(member.name)
        if len(names) == _MEMBERS_SEEN or member.name.endswith(b".tar"):
            raise _SeenEnough

    with suppress(_SeenEnough):
        read_tar(file, lambda _: None, visit=visit)
    images = [name for name in names if sieve.by_name(os.path.basename(name))]
    has_classes = any(name.endswith(b".cls") for name in names)
    return has_classes or (bool(images) and not any(b"/" in name for name in images))
