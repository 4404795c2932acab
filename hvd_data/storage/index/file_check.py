"""Whether the index of archives or shards still describes them."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from hvd_data.advice import advise
from hvd_data.runtime.launcher import find_launch
from hvd_data.storage.addresses import digest_of, scheme_of
from hvd_data.storage.cache.locks import own_turn
from hvd_data.storage.errors import StaleIndex, StorageError
from hvd_data.storage.files import FileSet
from hvd_data.storage.index.file import Index
from hvd_data.storage.settings import cache_folder
from hvd_data.storage.stores.access import in_threads
from hvd_data.storage.stores.contract import version_of

Compare = Callable[[FileSet, int], None]  # goes through one file, and raises if it differs

_PROBE = 16 << 10  # more than the zeros that end a tar
_FILES_AT_ONCE = 4  # each may hold a row group


def record_files(index: Index, files: FileSet) -> None:
    """What `check_files` needs."""
    numbers = range(len(files.infos))
    index.put_numbers("file.size", [info.size for info in files.infos])
    index.put_numbers("file.version", [info.version for info in files.infos])
    index.put_numbers("file.changed", files.change_times)
    index.put_numbers("file.origin", list(map(origin_of, files.addresses)))
    index.put_numbers("file.probe", list(in_threads(partial(_probe, files), numbers)))
    index.put_numbers("file.packed", [number in files.packed for number in numbers])


def check_files(index: Index, files: FileSet, name: str, compare: Compare) -> None:
    """A file with the version that the index has is trusted, and any other is a copy.

    A copy's size and ends are checked now. Its labels may differ all the same, so the audit goes
    through it as indexing would, once on each host. Until then, samples get spot checks.
    """
    marks = cache_folder() / "indexes" / f"checked-{index.checksum:08x}"
    copies = [n for n in _copies(index, files, name) if not _is_marked(marks, files, n)]
    probes = index.arrays["file.probe"]
    for number, probe in zip(copies, in_threads(partial(_probe, files), copies), strict=True):
        if probe != probes.item(number):
            raise stale_file(name, files, number, "has other content")
    files.uncompared = {n: partial(_compare_once, marks, compare, files, n) for n in copies}
    # All hosts read the same objects, so the ranks share those out, and end at about one time.
    rank, ranks = (launch.place.rank, launch.place.size) if (launch := find_launch()) else (0, 1)
    own = [n for n in copies if n % ranks == rank or not scheme_of(files.addresses[n])]
    is_done = files.audit.start([files.uncompared[number] for number in own], _FILES_AT_ONCE)
    if not is_done and not rank and scheme_of(files.addresses[own[0]]):
        advise(
            f"the index {name} was written for another copy of the data, so all of this one is "
            "read once more in the background, to compare. To save that, run `hvd-data index` on "
            "the place that is read"
        )


def check_holds(index: Index, wanted: str, name: str) -> None:
    if (held := index.facts.get("holds")) != wanted:
        raise StorageError(
            f"the index {name} is of {held}, and this dataset reads {wanted}. Give the index "
            "that `hvd-data index` writes for this place"
        )


def stale_file(name: str | None, files: FileSet, number: int, sign: str) -> StorageError:
    """`name` is that of the user's index, if there is one."""
    if name is None:
        return StorageError(
            f"{files.name(number)} was replaced after it was indexed: it {sign}. Put the old "
            "file back, or build the dataset again"
        )
    return StaleIndex(f"the index {name} is stale, or of other files: {files.name(number)} {sign}")


def origin_of(address: str) -> int:
    return version_of((digest_of(address), "" if scheme_of(address) else os.uname().nodename))


def _copies(index: Index, files: FileSet, name: str) -> Sequence[int]:
    sizes, versions, origins = (
        index.arrays[f"file.{fact}"].tolist() for fact in ("size", "version", "origin")
    )
    times = index.arrays.get("file.changed")  # which version 0.2 did not record
    copies = []
    for number, (size, version) in enumerate(files.infos):
        if size != sizes[number]:
            sign = f"had {sizes[number]:,} bytes and now has {size:,}"
            raise stale_file(name, files, number, sign)
        is_as_indexed = bool(version) and version == versions[number]
        if version and not is_as_indexed and origin_of(files.addresses[number]) == origins[number]:
            raise stale_file(name, files, number, "has been written since")
        changed = 0 if times is None else times.item(number)
        if not is_as_indexed or files.change_times[number] != changed:
            copies.append(number)
    return copies


def _is_marked(marks: Path, files: FileSet, number: int) -> bool:
    return bool(files.infos[number].version) and os.path.exists(marks / files.state(number))


def _compare_once(marks: Path, compare: Compare, files: FileSet, number: int) -> None:
    has_version = files.infos[number].version  # or nothing would tell that a mark still holds
    mark = marks / (files.state(number) if has_version else digest_of(files.addresses[number]))
    with own_turn(mark):
        if number in files.uncompared and not _is_marked(marks, files, number):
            compare(files, number)
            if has_version:
                with suppress(OSError):
                    mark.touch()
        files.uncompared.pop(number, None)


def _probe(files: FileSet, number: int) -> int:
    address, info = files.addresses[number], files.infos[number]
    ends = {(0, _PROBE), (max(info.size - _PROBE, 0), max(info.size, _PROBE))}
    data = b"".join(files.stores.read(address, span, info) for span in sorted(ends))
    return version_of(hashlib.sha256(data).hexdigest())
