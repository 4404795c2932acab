"""Datasets that hold open files and connections, and that never answer."""

import os
import socket
import sqlite3
import tarfile
import tempfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from torch.utils.data import Subset

from hvd_data import Advice, Loader
from tests.probes import alone

pytestmark = pytest.mark.usefixtures("forked_workers")
COUNT, SIZE = 40, 20_000  # a record is larger than a file's buffer


def record(index):
    return bytes([index]) * SIZE


class Reads:
    def __init__(self, read):
        self.read = read

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        return self.read(index)


def by_seeking(seek, read):
    def checked(index):
        seek(index * SIZE)
        time.sleep(0.002)
        return read(SIZE) == record(index)

    return checked


@pytest.mark.parametrize("kind", ["file", "descriptor", "temporary", "zip", "tar"])
def test_each_worker_has_its_own_file_offsets(tmp_path, kind, request):
    (path := tmp_path / "records").write_bytes(b"".join(map(record, range(COUNT))))
    if kind == "zip":
        with zipfile.ZipFile(tmp_path / "all", "w") as archive:
            archive.write(path, "records")
        file = zipfile.ZipFile(tmp_path / "all").open("records")  # noqa: SIM115
    elif kind == "tar":
        with tarfile.open(tmp_path / "all", "w") as archive:
            archive.add(path, "records")
        file = tarfile.TarFile(tmp_path / "all").extractfile("records")
    elif kind == "temporary":
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(path.read_bytes())
        file.flush()
    else:
        file = path.open("rb")
    request.addfinalizer(file.close)
    read = by_seeking(file.seek, file.read)
    if kind == "descriptor":
        number = file.fileno()
        read = by_seeking(lambda at: os.lseek(number, at, 0), lambda size: os.read(number, size))
    assert read(3)
    assert all(alone(Reads(read), 2, num_workers=2, collate_fn=all))
    assert read(4)


def test_workers_go_on_sharing_a_log(tmp_path):
    with (tmp_path / "log").open("w", buffering=1) as log:
        list(alone(Reads(lambda index: log.write(f"{index}\n")), 2, num_workers=2))
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(COUNT))


@pytest.mark.parametrize(
    "make", [lambda: sqlite3.connect(":memory:"), socket.socket, ThreadPoolExecutor]
)
def test_a_dataset_with_a_connection_gets_workers_only_when_asked(make):
    with make() as held:
        dataset = Subset(Reads(lambda _: held and os.getpid()), range(4))
        with pytest.warns(Advice, match=f"holds a .*{type(held).__name__}.*num_workers="):
            assert list(Loader(dataset, 4, collate_fn=set)) == [{os.getpid()}]
        assert "with 0 workers" in Loader(dataset, 4).explain()
        assert list(Loader(dataset, 4, collate_fn=set, num_workers=1)) != [{os.getpid()}]
    assert list(Loader(Reads(lambda _: os.getpid()), COUNT, collate_fn=set)) != [{os.getpid()}]


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_read_that_never_returns_is_an_error_without_workers_too(on_a_thread):
    release = threading.Event()
    loader = alone(Reads(lambda index: index == 5 and release.wait(60)), 2, mode="val", timeout=0.3)
    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(RuntimeError, match=r"timed out.*reading sample 5"),
    ):
        pool.submit(list, loader).result() if on_a_thread else list(loader)
    release.set()
    assert len(list(loader)) == COUNT / 2


@pytest.mark.parametrize("workers", [0, 1])
def test_the_time_out_is_for_a_sample_and_not_for_a_batch(workers):
    slow = Reads(lambda _: time.sleep(0.06) or 0)
    assert len(list(alone(slow, COUNT, timeout=1.5, num_workers=workers))) == 1


def test_there_is_one_by_default_and_none_with_0(monkeypatch):
    monkeypatch.setattr("hvd_data.loader.attributes._DEFAULT_TIMEOUT", 0.1)
    slow = Subset(Reads(lambda _: time.sleep(0.6) or 0), [0])
    assert len(list(alone(slow, timeout=0))) == 1
    with pytest.raises(RuntimeError, match="timed out"):
        list(alone(slow))
