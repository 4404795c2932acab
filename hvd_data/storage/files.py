"""The files that a dataset reads, each held to the size and version that it was seen with."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hvd_data.storage.addresses import digest_of, scheme_of, shown
from hvd_data.storage.cache.disk import DiskCache
from hvd_data.storage.errors import StorageError
from hvd_data.storage.local_files import Version, file_version
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.stores.access import Stores, check_unchanged, in_threads
from hvd_data.storage.stores.contract import Info, Range


@dataclass(eq=False)
class FileSet:
    """Archives or shards."""

    stores: Stores
    addresses: list[str] = field(repr=False)
    infos: list[Info] = field(repr=False)
    disk_cache: DiskCache | None = None

    def __post_init__(self) -> None:
        self.is_local = not any(map(scheme_of, self.addresses))
        self.paths = PackedStrings(self.addresses if self.is_local else ())
        # A copy may set the other time back.
        self.change_times = list(in_threads(_change_time, self.addresses))
        # (files, 5): tells one content from another, wherever the dataset was built.
        facts = zip(self.addresses, self.infos, self.change_times, strict=True)
        self.identities: NDArray[np.uint64] = np.array(
            [(int(digest_of(address)[:16], 16), *info, time, 0) for address, info, time in facts],
            np.uint64,
        )

    def prepare_caches(self, disk_budget: int | None, probes: NDArray[Any]) -> None:
        """`probes` stand in for the versions that a store does not tell."""
        self.identities[:, -1] = probes
        if disk_budget is not None:
            state = hashlib.sha256(self.identities.astype("<u8").tobytes()).hexdigest()
            self.disk_cache = DiskCache(disk_budget, state[:32])

    def check(self, numbers: Iterable[int]) -> None:
        """That those files are unchanged, after the core has read from them."""
        for number in numbers:
            address = self.addresses[number]
            check_unchanged(address, self.stores.stat(address), self.infos[number])

    def local_version(self, number: int) -> Version | None:
        """None if it was replaced: pixels cached from the new file are not this index's."""
        address = self.addresses[number]
        if (version := file_version(address)) is None:
            return None
        _, _, size, modified, _ = version
        try:
            check_unchanged(address, Info(size, modified % 2**63), self.infos[number])
        except StorageError:
            return None
        return version

    def name(self, number: int) -> str:
        return shown(self.addresses[number])

    def read(self, number: int, spans: Sequence[Range]) -> tuple[list[bytes], int]:
        """With one request for all that the disk cache lacks. Also the bytes that it fetched."""
        cache = self.disk_cache
        kept = [None if cache is None else cache.get((number, *span)) for span in spans]
        lacking = [span for span, data in zip(spans, kept, strict=True) if data is None]
        edges = sorted({edge for start, stop in lacking if start < stop for edge in (start, stop)})
        fetched: list[bytes] = []
        if edges:
            fetched = self.stores.read_pieces(self.addresses[number], edges, self.infos[number])
        pieces = []
        for (start, stop), data in zip(spans, kept, strict=True):
            if data is None:
                data = b"".join(fetched[bisect_left(edges, start) : bisect_left(edges, stop)])
                if cache is not None:
                    cache.put((number, start, stop), data)
            pieces.append(data)
        return pieces, edges[-1] - edges[0] if edges else 0


def _change_time(address: str) -> int:
    return 0 if scheme_of(address) else os.stat(address).st_ctime_ns
