"""Samples that are each a file of their own, in a folder or a bucket."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.native.inputs import InFiles
from hvd_data.order.keys import Indices, derive
from hvd_data.storage.addresses import digest_of, joined, scheme_of, shown, unsigned
from hvd_data.storage.audit import Audit
from hvd_data.storage.cache.disk import DiskCache
from hvd_data.storage.index.folder_check import FolderCheck
from hvd_data.storage.local_files import Version, file_version, hashed_version
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.parts import Part, Spans
from hvd_data.storage.settings import LARGEST_MEMBER
from hvd_data.storage.stores.access import Stores, in_threads
from hvd_data.storage.stores.contract import Info, version_of

_FIRST_GUESS = 256 << 10


@dataclass(frozen=True)
class Listed:
    """The files as a listing or an index had them."""

    sizes: NDArray[Any]
    rows: Indices  # in the index
    check: FolderCheck


class LooseFiles(Part):
    """Without `listed`, each file is read as it is at that moment."""

    def __init__(
        self,
        stores: Stores,
        root: str,
        names: PackedStrings,
        listed: Listed | None = None,
        disk_budget: int | None = None,
        audit: Audit | None = None,
    ) -> None:
        super().__init__(len(names), None, audit or Audit())
        self._stores, self.root, self.names, self._listed = stores, root, names, listed
        self.disk_cache = None if disk_budget is None else DiskCache(disk_budget, digest_of(root))
        self._usual_size = _FIRST_GUESS
        url = _first_url(names)
        stores.of(url)  # so that a missing client is named now
        self._is_direct = disk_budget is None and not scheme_of(root) and not url

    @property
    def is_direct(self) -> bool:
        return self._is_direct

    def address(self, index: int) -> str:
        return joined(self.root, self.names[index])

    def name(self, index: int) -> str:
        return shown(self.address(index))

    def spans(self, indices: Indices) -> Spans:
        sizes = np.full(len(indices), self._usual_size)
        if self._listed is not None:
            sizes = self._listed.sizes[indices].astype(np.int64).clip(max=LARGEST_MEMBER)
        return Spans(indices, np.zeros_like(sizes), sizes, sizes)

    def sizes(self, indices: Indices) -> Indices:
        def size(index: int) -> int:
            with suppress(FileNotFoundError):
                return self._info(index).size
            return 0

        return np.array(list(in_threads(size, indices.tolist())), np.int64)

    def versions(self, indices: list[int]) -> list[Version | None]:
        return list(map(self._version, indices))

    def in_files(self, indices: Indices) -> InFiles:
        return InFiles(os.fsencode(os.path.join(self.root, "")), self.names, indices)

    def _info(self, index: int) -> Info:
        if self._listed is not None:
            return self._listed.check.expected(self._listed.rows.item(index))
        address = self.address(index)
        return self._stores.of(address).stat(address)

    def load(self, index: int) -> tuple[Any, int]:
        cache, address = self.disk_cache, self.address(index)
        state = None if cache is None else self._state(index)
        key = state and (unsigned(self.names[index]), state)
        if cache and key and (data := cache.get(key)) is not None:
            return data, 0
        data, found = self._stores.of(address).read(address)
        if self._listed is not None:
            self._listed.check.check_file(self._listed.rows.item(index), found)
        if cache and key and state == (found if scheme_of(address) else self._state(index)):
            cache.put(key, data)
        self._usual_size += (len(data) - self._usual_size) // 8
        return data, len(data)

    def _state(self, index: int) -> tuple[int, ...] | None:
        """What tells one content of a file from the next, in later jobs too."""
        address = self.address(index)
        if not scheme_of(address):
            version = file_version(address)
            return version and version[2:]  # a new mount may number devices and inodes anew
        if self._listed is not None:
            check, row = self._listed.check, self._listed.rows.item(index)
            self.audit.renew()
            if not check.seen[row]:  # an index tells only what the file once was
                check.confirm(row)
            if not check.seen[row]:
                return None
        info = self._info(index)
        return tuple(info) if info.version else None

    def _version(self, index: int) -> Version | None:
        address = self.address(index)
        if not scheme_of(address):
            return file_version(address)
        state = self._state(index)
        return state and hashed_version(version_of(digest_of(address)), derive(*state))


def digest_of_paths(names: PackedStrings) -> str:
    """A URL that is signed anew is the same data."""
    return (PackedStrings(map(unsigned, names)) if _first_url(names) else names).digest()


def _first_url(names: PackedStrings) -> str:
    match = re.search(b"://", names.data.data)
    return names[int(names.offsets.searchsorted(match.start(), "right")) - 1] if match else ""
