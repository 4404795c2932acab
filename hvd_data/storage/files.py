"""The files that a dataset reads, each held to the size and version that it was seen with."""

import hashlib
import secrets
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.storage.addresses import digest_of, scheme_of, shown
from hvd_data.storage.audit import Audit, Step
from hvd_data.storage.cache.disk import DiskCache
from hvd_data.storage.cache.unpacked import is_packed, unpack, unpacked_path
from hvd_data.storage.local_files import Version, file_version
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.stores.access import OpenFile, Stores, check_unchanged
from hvd_data.storage.stores.contract import Info, Range, version_of
from hvd_data.storage.stores.local import LocalInfo

_CHUNK = 8 << 20


class FileSet:
    """Archives or shards. The spans of a compressed one are those of its unpacked copy."""

    def __init__(self, stores: Stores, addresses: list[str], infos: list[Info]) -> None:
        self.stores, self.addresses, self.infos = stores, addresses, infos
        self.is_local = not any(map(scheme_of, addresses))
        self.paths = PackedStrings(addresses if self.is_local else ())
        self.change_times = [info.changed if isinstance(info, LocalInfo) else 0 for info in infos]
        # (files, 5): tells one content from another, wherever the dataset was built.
        facts = zip(addresses, infos, self.change_times, strict=True)
        self.identities: NDArray[np.uint64] = np.array(
            [(int(digest_of(address)[:16], 16), *info, time, 0) for address, info, time in facts],
            np.uint64,
        )
        self.packed: set[int] = set()
        # Copies that may belie the index, each with the step that goes through all of it.
        self.uncompared: dict[int, Step] = {}
        self.disk_cache: DiskCache | None = None
        self.audit = Audit(partial(_checks_of_versions, stores, addresses, infos))
        self._hashes: dict[int, int] = {}
        self._touched: dict[int, int] = {}  # the time of change, where it has moved since
        self._compare: Callable[[FileSet, int], None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "uncompared": dict(self.uncompared)}  # the audit goes on meanwhile

    def __deepcopy__(self, memo: object) -> "FileSet":
        return self  # or the audit would never tell the copy that a file has passed

    @property
    def is_direct(self) -> bool:
        """Whether the core can read them by itself."""
        return self.is_local and not (self.packed or self.uncompared) and self.disk_cache is None

    def name(self, number: int) -> str:
        return shown(self.addresses[number])

    def state(self, number: int) -> str:
        """Changes with the content. Where a server tells no version, that takes all the bytes."""
        address, info = self.addresses[number], self.infos[number]
        if scheme_of(address) and not info.version and number not in self._hashes:
            file, content = OpenFile(self.stores, address, info), hashlib.sha256()
            while chunk := file.read(_CHUNK):
                content.update(chunk)
            self._hashes[number] = version_of(content.hexdigest())
        time = self._touched.get(number, self.change_times[number])
        facts = self.identities.item(number, 0), *info, time, self._hashes.get(number)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]

    def open(self, number: int) -> OpenFile:
        """For the readers of formats."""
        file = OpenFile(self.stores, self.addresses[number], self.infos[number])
        if not is_packed(file):
            return file
        self.packed.add(number)
        path = str(self._unpack(number))
        return OpenFile(self.stores, path, self.stores.stat(path), file.name)

    def prepare(
        self,
        arrays: dict[str, NDArray[Any]],
        compare: Callable[["FileSet", int], None],
        disk_budget: int | None,
    ) -> None:
        """For reading by an index with these `arrays`. `compare` raises if a file belies it."""
        self._compare, self.identities[:, -1] = compare, arrays["file.probe"]
        self.packed = set(np.flatnonzero(arrays.get("file.packed", ())).tolist())
        for number in (n for n, info in enumerate(self.infos) if not info.version):
            is_worth_it = disk_budget is not None or number in self._hashes
            mark = version_of(self.state(number)) if is_worth_it else secrets.randbits(63)
            self.identities[number, -1] = mark
        if disk_budget is not None:
            state = hashlib.sha256(self.identities.astype("<u8").tobytes()).hexdigest()
            self.disk_cache = DiskCache(disk_budget, state[:32])

    def check(self, numbers: Iterable[int]) -> None:
        """That those files are unchanged, after they were read or before a cache stands in."""
        for number in numbers:
            address = self.addresses[number]
            if scheme_of(address):
                self.audit.renew()
                continue
            self._check_local(number, self.stores.stat(address))

    def local_version(self, number: int) -> Version | None:
        """None if it was replaced: pixels cached from the new file are not this index's."""
        if (version := file_version(self.addresses[number])) is None:
            return None
        _, _, size, modified, _ = version
        return version if (size, modified % 2**63) == self.infos[number] else None

    def read(self, number: int, spans: Sequence[Range], *fresh: Range) -> tuple[list[bytes], int]:
        """With one request for all that the disk cache lacks. Also the bytes that it fetched.

        The pieces end with those of `fresh`, which are not cached.
        """
        cache = None if number in self.packed else self.disk_cache
        if cache is None:
            return self.fetch(number, [*spans, *fresh])
        self.check([number])
        since = (self._touched[number],) if number in self._touched else ()
        kept = {span: cache.get((number, *span, *since)) for span in spans}
        lacking = [span for span, data in kept.items() if data is None]
        pieces, fetched = self.fetch(number, [*lacking, *fresh])
        for span, data in zip(lacking, pieces, strict=False):
            cache.put((number, *span, *since), data)
            kept[span] = data
        return [kept[span] or b"" for span in spans] + pieces[len(lacking) :], fetched

    def fetch(self, number: int, spans: Sequence[Range]) -> tuple[list[bytes], int]:
        """The same, past the disk cache."""
        edges = sorted({edge for start, stop in spans if start < stop for edge in (start, stop)})
        if not edges:
            return [b""] * len(spans), 0
        address = self.addresses[number]
        if number in self.packed:
            self.check([number])
            pieces = self._read_unpacked(number, edges)
        else:
            pieces, found = self.stores.read_pieces(address, edges, self.infos[number])
            if isinstance(found, LocalInfo):
                self._check_local(number, found)
        whole = dict(zip(pairwise(edges), pieces, strict=True))
        wanted = [
            whole.get(span) or b"".join(pieces[slice(*(bisect_left(edges, e) for e in span))])
            for span in spans
        ]
        return wanted, edges[-1] - edges[0]

    def _check_local(self, number: int, found: Info) -> None:
        check_unchanged(self.addresses[number], found, self.infos[number])
        if isinstance(found, LocalInfo) and found.changed != self.identities.item(number, 3):
            # It has a new link or owner, or was rewritten and given its old time.
            self._touched[number] = found.changed
            if self._compare is not None:  # or it is being indexed
                self._compare(self, number)
            self.identities[number, 3] = found.changed

    def _read_unpacked(self, number: int, edges: list[int]) -> list[bytes]:
        with suppress(FileNotFoundError):
            return self.stores.of("").read_pieces(str(self._unpacked_path(number)), edges)[0]
        return self.stores.of("").read_pieces(str(self._unpack(number)), edges)[0]

    def _unpack(self, number: int) -> Path:
        path = self._unpacked_path(number)
        unpack(OpenFile(self.stores, self.addresses[number], self.infos[number]), path)
        return path

    def _unpacked_path(self, number: int) -> Path:
        return unpacked_path(f"{self.identities.item(number, 0):016x}", self.state(number))


def _checks_of_versions(stores: Stores, addresses: list[str], infos: list[Info]) -> list[Step]:
    def check(address: str, info: Info) -> None:
        check_unchanged(address, stores.stat(address), info)

    files = zip(addresses, infos, strict=True)
    return [partial(check, address, info) for address, info in files if scheme_of(address)]
