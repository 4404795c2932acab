"""Getting an index: the user's, checked against its files, or one that this host builds once."""

import fcntl
import hashlib
import itertools
import json
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hvd_data.runtime.launcher import is_first_rank
from hvd_data.runtime.progress import Progress
from hvd_data.storage.addresses import digest_of, scheme_of, shown
from hvd_data.storage.cache.locks import closing_lock, lock, open_lock
from hvd_data.storage.errors import StaleIndex, StorageError
from hvd_data.storage.files import FileSet
from hvd_data.storage.index.file import Index, check_start, load_index
from hvd_data.storage.settings import cache_folder
from hvd_data.storage.stores.access import Stores, in_threads
from hvd_data.storage.stores.contract import Info, version_of
from hvd_data.storage.stores.local import replacing

Report = Callable[[int], None]  # told the bytes that were just gone through

SLOW_SECONDS = 10.0
_PROBE = 16 << 10  # more than the zeros that end a tar
_POLLS_A_SECOND = 20
_DOWNLOAD_CHUNK = 8 << 20


def read_index(stores: Stores, address: str) -> Index:
    """One that lies in a store is downloaded once for each host."""
    info, name = stores.stat(address), shown(address)
    if not scheme_of(address):
        return load_index(address, name)
    start = stores.read(address, (0, 64), info)  # with the checksum, so it tells versions apart
    check_start(start, name)

    def download(path: str) -> None:
        spans = [(at, at + _DOWNLOAD_CHUNK) for at in range(0, info.size, _DOWNLOAD_CHUNK)]
        with replacing(path) as file:
            file.writelines(in_threads(lambda span: stores.read(address, span, info), spans, 4))

    with _own_turn(f"copy-{digest_of(address)}") as path:
        with suppress(OSError), open(path, "rb") as file:
            if file.read(len(start)) == start:
                return load_index(path, name)
        download(path)
        return load_index(path, name)


def write_index(index: Index, stores: Stores, address: str) -> None:
    if not scheme_of(address):
        with replacing(address) as file:
            index.write(file)
        return
    with tempfile.TemporaryDirectory() as folder:
        write_index(index, stores, os.path.join(folder, "index"))
        stores.of(address).put(os.path.join(folder, "index"), address)


def host_index(files: FileSet, kind: str, place: str, build: Callable[[Report], Index]) -> Index:
    """The first process to come builds it, and the others wait for that."""
    state = _digest([_state_of(files, number) for number in _numbers(files)])
    with _own_turn(f"{kind}-{_digest(files.identities[:, 0].tolist())}") as path:
        with suppress(OSError):
            if (index := load_index(path, path)).facts.get("state") == state:
                return index
        with (
            slow_without_index(place, "each new host"),
            Progress(f"indexing {place}", "MB") as progress,
        ):
            index = build(_in_megabytes(progress))
        index.facts["state"] = state
        try:
            write_index(index, files.stores, path)
        except OSError as error:
            _cannot_keep(error)
            return index
        return load_index(path, path)


@contextmanager
def slow_without_index(place: str, payer: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    if (seconds := time.monotonic() - started) > SLOW_SECONDS and is_first_rank():
        warnings.warn(
            f"finding the samples of {place} took {seconds:.0f} s, which {payer} will spend "
            "again. To save that, run `hvd-data index PLACE -o FILE` once, and give index=FILE",
            stacklevel=3,
        )


def record_files(index: Index, files: FileSet) -> None:
    """What `check_files` needs."""
    index.put_numbers("file.size", [info.size for info in files.infos])
    index.put_numbers("file.version", [info.version for info in files.infos])
    index.put_numbers("file.origin", list(map(origin_of, files.addresses)))
    index.put_numbers("file.probe", list(in_threads(lambda n: _probe(files, n), _numbers(files))))


def check_files(index: Index, recorded: Sequence[int], files: FileSet, name: str) -> None:
    """`recorded` has each file's number in the index.

    Where the index was made, a file must have its old version. A copy has a new one, so it is
    known by its size and its two ends, and a host remembers that it has looked.
    """
    sizes, versions, origins, probes = (
        index.arrays[f"file.{fact}"][list(recorded)].tolist()
        for fact in ("size", "version", "origin", "probe")
    )

    def stale(number: int, sign: str) -> StaleIndex:
        return StaleIndex(
            f"the index {name} is stale, or of other files: {files.name(number)} {sign}"
        )

    copies = []
    for number, info in enumerate(files.infos):
        if info.size != sizes[number]:
            raise stale(number, f"had {sizes[number]:,} bytes and now has {info.size:,}")
        if not info.version or info.version != versions[number]:
            if info.version and origin_of(files.addresses[number]) == origins[number]:
                raise stale(number, "has been written since")
            copies.append(number)
    if not copies:
        return
    mark = cache_folder() / "indexes" / f"checked-{_digest([files.identities.tolist(), probes])}"
    if all(info.version for info in files.infos) and os.path.exists(mark):
        return
    for number, probe in zip(copies, in_threads(lambda n: _probe(files, n), copies), strict=True):
        if probe != probes[number]:
            raise stale(number, "has other content")
    with suppress(OSError):
        mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.touch()


def check_holds(index: Index, wanted: str, name: str) -> None:
    if (held := index.facts.get("holds")) != wanted:
        raise StorageError(
            f"the index {name} is of {held}, and this dataset reads {wanted}. Give the index "
            "that `hvd-data index` writes for this place"
        )


def origin_of(address: str) -> int:
    return version_of((digest_of(address), "" if scheme_of(address) else os.uname().nodename))


def _numbers(files: FileSet) -> range:
    return range(len(files.infos))


def _probe(files: FileSet, number: int) -> int:
    address, info = files.addresses[number], files.infos[number]
    ends = {(0, _PROBE), (max(info.size - _PROBE, 0), max(info.size, _PROBE))}
    data = b"".join(files.stores.read(address, span, info) for span in sorted(ends))
    return version_of(hashlib.sha256(data).hexdigest())


def _state_of(files: FileSet, number: int) -> tuple[Info, int]:
    address, info = files.addresses[number], files.infos[number]
    if not scheme_of(address):
        return info, files.change_times[number]
    return info, 0 if info.version else _probe(files, number)


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def _in_megabytes(progress: Progress) -> Report:
    done = 0

    def report(count: int) -> None:
        nonlocal done
        before, done = done, done + count
        progress.advance(done // 10**6 - before // 10**6)

    return report


@contextmanager
def _own_turn(name: str) -> Iterator[str]:
    """The path of a kept index, which no other process touches meanwhile."""
    folder = cache_folder() / "indexes"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = stack.enter_context(closing_lock(open_lock(folder / f"{name}.lock")))
        except OSError as error:
            _cannot_keep(error)
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        else:
            with Progress("waiting for another process's index", "s") as progress:
                for poll in itertools.count(1):
                    if lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
                        break
                    time.sleep(1 / _POLLS_A_SECOND)
                    progress.advance(poll % _POLLS_A_SECOND == 0)
            for draft in folder.glob(f".{name}.index.*.part"):  # of a process that was killed
                draft.unlink()
        yield str(folder / f"{name}.index")


def _cannot_keep(error: OSError) -> None:
    warnings.warn(
        f"indexes cannot be kept in {cache_folder()}: {error.strerror}. Each process gets its "
        "own; set HVD_DATA_CACHE_DIR to a folder with room",
        stacklevel=2,
    )
