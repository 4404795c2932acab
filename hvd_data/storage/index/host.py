"""Getting an index: the user's, or one that this host builds once."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from hvd_data.advice import advise
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.runtime.progress import Progress
from hvd_data.storage.addresses import digest_of, scheme_of, shown
from hvd_data.storage.cache.locks import own_turn
from hvd_data.storage.errors import StorageError
from hvd_data.storage.files import FileSet
from hvd_data.storage.index.file import LARGEST_UNMAPPED, Index, check_start, map_index, parse_index
from hvd_data.storage.settings import cache_folder
from hvd_data.storage.stores.access import Stores, in_threads
from hvd_data.storage.stores.local import replacing

Report = Callable[[int], None]  # told the bytes that were just gone through

SLOW_SECONDS = 10.0
_DOWNLOAD_CHUNK = 8 << 20
_RULES = 2  # rises when indexing finds or refuses more, so that hosts build theirs anew


def read_index(stores: Stores, address: str) -> Index:
    """Only the host's own copy is ever mapped, since the user's file may be overwritten."""
    info, name = stores.stat(address), shown(address)
    start = stores.read(address, (0, 64), info)  # with the checksum, so it tells versions apart
    check_start(start, name)
    spans = [(at, at + _DOWNLOAD_CHUNK) for at in range(0, info.size, _DOWNLOAD_CHUNK)]
    chunks = partial(in_threads, lambda span: stores.read(address, span, info), spans, 4)
    if scheme_of(address) or info.size > LARGEST_UNMAPPED:
        path = _kept(f"copy-{digest_of(address)}")
        with own_turn(path, "another process's copy of the index"):
            with suppress(OSError), open(path, "rb") as file:
                if file.read(len(start)) == start:
                    return map_index(path, name)
            with _keeping():
                with replacing(str(path)) as copy:
                    copy.writelines(chunks())
                return map_index(path, name)
    return parse_index(b"".join(chunks()), name)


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
    with slow_without_index(place, "each new host"):
        states = list(map(files.state, range(len(files.infos))))
        state = _digest((_RULES, files.stores.encoding, states))
        path = _kept(f"{kind}-{_digest(files.identities[:, 0].tolist())}")
        with own_turn(path, "another process's index"):
            with suppress(OSError):
                if (index := map_index(path, str(path))).facts.get("state") == state:
                    return index
            with Progress(f"indexing {place}", "MB") as progress:
                index = build(_in_megabytes(progress))
            index.facts["state"] = state
            with _keeping():
                write_index(index, files.stores, str(path))
                return map_index(path, str(path))
    return index


@contextmanager
def slow_without_index(place: str, payer: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    if (seconds := time.monotonic() - started) > SLOW_SECONDS and is_first_rank():
        advise(
            f"finding the samples of {place} took {seconds:.0f} s, which {payer} will spend "
            "again. To save that, run `hvd-data index PLACE -o FILE` once, and give index=FILE"
        )


def _kept(name: str) -> Path:
    return cache_folder() / "indexes" / f"{name}.index"


@contextmanager
def _keeping() -> Iterator[None]:
    """A cache folder that is full, deleted or read-only costs only speed."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        advise(
            f"indexes cannot be kept in {cache_folder()}: {error.strerror}. Each process gets its "
            "own; set HVD_DATA_CACHE_DIR to a folder with room"
        )


def _digest(values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:32]


def _in_megabytes(progress: Progress) -> Report:
    done = 0

    def report(count: int) -> None:
        nonlocal done
        before, done = done, done + count
        progress.advance(done // 10**6 - before // 10**6)

    return report
