import contextlib
import errno
import fcntl
import gc
import multiprocessing
import os
import random
import resource
import shutil
import signal
import threading
import time

import pytest

from hvd_data import Advice, ImageShards
from hvd_data.storage.cache.disk import DiskCache, disk_budget
from hvd_data.storage.cache.locks import own_turn
from hvd_data.vision.decoding.cache import open_cache
from tests.storage.making import picture, write_tar

FORK = multiprocessing.get_context("fork")
A, B, C = "a" * 32, "b" * 32, "c" * 32
ROOM = 8192  # of one entry


def content(key):
    return random.Random(key).randbytes(5000)


def fill(cache, keys):
    for key in keys:
        cache.put(key, content(key))


def kept(cache, keys):
    found = {key: cache.get(key) for key in keys}
    assert all(data in (None, content(key)) for key, data in found.items())
    return [key for key, data in found.items() if data]


def entries(folder):
    return [path for path in folder.glob("bytes-v1/*/*/*") if path.is_file()]


def in_child(work):
    child = FORK.Process(target=work)
    child.start()
    return child


def test_it_keeps_what_came_first_within_the_budget_for_later_jobs(own_cache):
    fill(DiskCache(10 * ROOM, A), range(30))
    assert kept(DiskCache(10 * ROOM, A), range(30)) == list(range(10))
    assert len(entries(own_cache)) == 10


@pytest.mark.parametrize("budget", [0, 1, "4kB"])
def test_a_tiny_budget_keeps_nothing(budget):
    cache = DiskCache(disk_budget(budget), A)
    fill(cache, range(3))
    assert kept(cache, range(3)) == []


def test_a_bad_budget_is_shown():
    with pytest.raises(ValueError, match="disk_cache=True is not a size"):
        disk_budget(True)


def test_only_idle_datasets_make_room_and_nothing_foreign_is_deleted(own_cache):
    busy, idle = DiskCache(10 * ROOM, A), DiskCache(10 * ROOM, B)
    fill(busy, range(3))
    fill(idle, range(7))
    fan = next(path.parent for path in entries(own_cache) if B in path.parts)
    foreign = [fan / "notes.txt", fan / ("f" * 32), fan.parent / "mine", own_cache / "bytes-v1/x"]
    for path in foreign:
        path.write_text("someone else's")
    del idle
    gc.collect()
    new = DiskCache(10 * ROOM, C)
    fill(new, range(20))
    assert (kept(busy, range(3)), kept(new, range(20))) == ([0, 1, 2], list(range(7)))
    assert all(path.read_text() == "someone else's" for path in foreign)


def test_a_damaged_entry_is_a_miss_and_is_written_again(own_cache):
    cache = DiskCache(2 * ROOM, A)
    fill(cache, [0, 1])
    first, second = entries(own_cache)
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-1] + b"?")
    assert kept(cache, [0, 1]) == []
    fill(cache, [0, 1])
    assert kept(cache, [0, 1]) == [0, 1]


@pytest.mark.parametrize(
    "moment", ["os.rename", "hvd_data.storage.cache.disk._on_disk", "os.path.lexists"]
)
def test_sigkill_in_mid_write_costs_no_room(moment, monkeypatch):
    def die():
        cache = DiskCache(4 * ROOM, A)
        fill(cache, [0])
        monkeypatch.setattr(moment, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        fill(cache, [1])

    child = in_child(die)
    child.join(30)
    assert child.exitcode == -signal.SIGKILL
    cache = DiskCache(4 * ROOM, A)
    assert kept(cache, range(2)) == [0]
    fill(cache, range(9))
    assert kept(cache, range(9)) == [0, 1, 2, 3]


def test_jobs_at_once_share_one_budget(own_cache):
    def job():
        cache = DiskCache(150 * ROOM, A)
        for key in range(200):
            if not kept(cache, [key]):
                fill(cache, [key])

    for child in [in_child(job) for _ in range(3)]:
        child.join(60)
        assert child.exitcode == 0
    assert len(kept(DiskCache(0, A), range(200))) == len(entries(own_cache)) == 150


@pytest.mark.parametrize("how", ["no room to grow", "no room to rename"])
def test_a_full_disk_warns_once_and_loses_nothing(own_cache, monkeypatch, how):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def job():
        cache = DiskCache(3 * ROOM, A)
        fill(cache, [0])
        if how == "no room to grow":
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        else:
            monkeypatch.setattr(os, "rename", refuse)
        with pytest.warns(UserWarning, match="HVD_DATA_CACHE_DIR") as said:
            fill(cache, range(1, 5))
        assert (len(said), kept(cache, range(5)), len(entries(own_cache))) == (1, [0], 1)

    child = in_child(job)
    child.join(30)
    assert child.exitcode == 0
    cache = DiskCache(3 * ROOM, A)
    fill(cache, range(5))
    assert kept(cache, range(5)) == [0, 1, 2]


@pytest.mark.parametrize("lost", ["", f"bytes-v1/{A}"])
def test_a_deleted_folder_fills_again(own_cache, lost):
    cache = DiskCache(3 * ROOM, A)
    fill(cache, range(2))
    shutil.rmtree(own_cache / lost)
    fill(cache, range(9))
    assert kept(cache, range(9)) == [0, 1, 2]


def test_a_suspended_neighbour_costs_only_speed(own_cache, tmp_path, monkeypatch):
    shard = write_tar(tmp_path / "t.tar", [("0.png", picture(0))])
    expected = list(ImageShards(shard, disk_cache="1MB"))
    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "0.2")
    with contextlib.ExitStack() as stack:
        for path in (own_cache / "bytes-v1/ledger", *own_cache.glob("indexes/*.lock")):
            fcntl.flock(stack.enter_context(open(path)), fcntl.LOCK_EX)
        with pytest.warns(Advice, match="another process keeps it locked"):
            assert list(ImageShards(shard, disk_cache="1MB")) == expected


def test_a_living_holder_is_waited_for_past_the_timeout(tmp_path, monkeypatch):
    def second():
        with own_turn(tmp_path / "index"):
            order.append("second")

    monkeypatch.setenv("HVD_DATA_STORAGE_TIMEOUT", "0.2")
    order, thread = [], threading.Thread(target=second)
    with own_turn(tmp_path / "index"):
        thread.start()
        time.sleep(2.3)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


def test_many_caches_raise_the_limit_of_open_files_or_name_it():
    def job():
        used = max(map(int, os.listdir("/proc/self/fd")))
        resource.setrlimit(resource.RLIMIT_NOFILE, (used + 20, 2 * used + 400))
        caches = [DiskCache(ROOM, f"{number:032}") for number in range(100)]
        with pytest.raises(OSError, match="ulimit -n"):
            caches += (open_cache("4KiB", str(number)) for number in range(10**4))

    child = in_child(job)
    child.join(30)
    assert child.exitcode == 0
