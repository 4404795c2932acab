"""The pixel cache: shared, bounded, never stale, and gone with its last holder."""

import gc
import multiprocessing
import os
import pickle
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from torchvision.transforms import PILToTensor

from hvd_data import ImageFolder, Loader
from hvd_data.native import core
from hvd_data.vision.decoding.cache import open_cache, parse_budget
from hvd_data.vision.decoding.cache_table import Table
from tests.launching import unavailable
from tests.native.pictures import encoded, exif_of, picture
from tests.native.support import assert_close, make_folder, settle

FORK = multiprocessing.get_context("fork")


@pytest.fixture(params=[False, True], ids=["general", "fast"])
def fast(request):
    if request.param and core.problem() is not None:
        unavailable(core.problem())
    return request.param


@pytest.fixture
def root(tmp_path):
    return make_folder(tmp_path)


def epoch(dataset, fast, **options):
    return list(Loader(dataset, 1, mode="val", fast=fast, **{"num_workers": 0, **options}))


def assert_true_to_the_files(dataset, fast, **options):
    plain = ImageFolder(dataset.root, PILToTensor(), exif=dataset.files.exif)
    assert_close(epoch(dataset, fast, **options), epoch(plain, False), (0, 0))


def cached(root, budget="1MB", **options):
    return ImageFolder(root, PILToTensor(), cache=budget, **options)


def identity(cache):
    return os.fstat(cache.memory.descriptor).st_ino


@pytest.mark.parametrize(
    ("text", "size"),
    [("8MB", 8e6), ("1.5 gb", 1.5e9), ("512MiB", 2**29), ("64k", 64e3), (5000, 5000)],
)
def test_budgets(text, size):
    assert parse_budget(text) == size


@pytest.mark.parametrize("budget", ["lots", "", "-1GB", True, 0, 8, "8"])
def test_a_bad_budget_is_shown_with_the_cure(budget):
    with pytest.raises(ValueError, match=f"cache={budget!r}.*Give"):
        open_cache(budget)


def test_a_budget_beyond_the_hosts_memory_is_cut():
    with pytest.warns(UserWarning, match="more than the .*GB of memory"):
        assert open_cache("900TB").budget < 900e12


def test_what_either_path_keeps_is_found_without_decoding(root, fast, monkeypatch):
    dataset = cached(root)
    assert_true_to_the_files(dataset, fast, num_workers=2)
    used = dataset.files.cache.used_bytes
    monkeypatch.setattr(dataset.files, "decode", None)
    assert_true_to_the_files(dataset, False)
    monkeypatch.setattr(dataset.files, "load", None if fast else dataset.files.load)
    assert_true_to_the_files(dataset, fast)
    assert dataset.files.cache.used_bytes == used


def test_the_budget_holds(root, fast):
    dataset = cached(root, 50_000)
    for _ in range(2):
        assert_true_to_the_files(dataset, fast, num_workers=2)
    memory = os.fstat(dataset.files.cache.memory.descriptor)
    assert 35_000 < dataset.files.cache.used_bytes <= memory.st_blocks * 512 <= 50_000


def test_a_changed_file_is_never_stale(root, fast):
    dataset = cached(root)
    path = Path(dataset.sample_path(1))
    for seed in range(4):
        assert_true_to_the_files(dataset, fast)
        before = path.stat()
        picture(*Image.open(path).size, seed=50 + seed).save(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size
        if seed % 2:
            settle()
    assert_true_to_the_files(dataset, fast)
    path.unlink()
    with pytest.raises(FileNotFoundError):
        epoch(dataset, fast)


def test_a_file_is_not_kept_within_a_tick_of_its_change(root, monkeypatch):
    dataset = cached(root)
    monkeypatch.setattr(time, "time_ns", lambda: os.stat(dataset.sample_path(0)).st_ctime_ns)
    dataset[0]
    assert dataset.files.cache.used_bytes == 0


def test_turned_and_unturned_pixels_are_kept_apart(root, fast):
    (root / "a" / "phone.jpg").write_bytes(encoded(picture(30, 20), exif=exif_of(6)))
    settle()
    datasets = [cached(root, exif=exif) for exif in (True, False)]
    for dataset in datasets * 2:
        assert_true_to_the_files(dataset, fast)


def hold(scope, start, results, release):
    start.wait()
    cache = open_cache("1MB", scope)
    results.put(identity(cache))
    release.wait(60)


def holders_of(scope, count):
    start, results, release = FORK.Barrier(count), FORK.Queue(), FORK.Event()
    holders = [
        FORK.Process(target=hold, args=(scope, start, results, release), daemon=True)
        for _ in range(count)
    ]
    for holder in holders:
        holder.start()
    return holders, {results.get(timeout=60) for _ in holders}


def test_ranks_share_one_copy_which_ends_with_the_last_of_them(tmp_path):
    holders, copies = holders_of(str(tmp_path), 4)
    assert len(copies) == 1
    for holder in holders:
        latecomer = open_cache("1MB", str(tmp_path))
        assert {identity(latecomer)} == copies
        del latecomer
        holder.kill()
        holder.join()
    assert identity(open_cache("1MB", str(tmp_path))) not in copies


def test_it_is_private_and_found_by_a_pickled_copy(tmp_path):
    cache = open_cache("1MB", str(tmp_path))
    assert stat.S_IMODE(os.fstat(cache.memory.descriptor).st_mode) == 0o600
    assert identity(pickle.loads(pickle.dumps(cache))) == identity(cache)
    assert identity(open_cache("1MB", str(tmp_path / "other"))) != identity(cache)


def test_dropping_it_leaves_no_descriptor(root):
    gc.collect()
    before = os.listdir("/proc/self/fd")
    cached(root)[0]
    gc.collect()
    assert os.listdir("/proc/self/fd") == before


def die_while_writing(dataset, writes):
    write = Table._write

    def doomed(*arguments):
        if not writes.pop():
            os.kill(os.getpid(), signal.SIGKILL)
        write(*arguments)

    Table._write = doomed
    dataset[0]


@pytest.mark.parametrize("writes", range(5))
def test_a_writer_may_be_killed_at_any_point(root, fast, writes):
    dataset = cached(root)
    writer = FORK.Process(target=die_while_writing, args=(dataset, [False] + [True] * writes))
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    used = dataset.files.cache.used_bytes
    for _ in range(2):
        assert_true_to_the_files(dataset, fast)
    assert dataset.files.cache.used_bytes > used


def test_racing_writers_keep_each_image_once(root, fast):
    alone, raced = cached(root, "2MB"), cached(root)
    epoch(alone, False)
    with ThreadPoolExecutor(4) as pool:
        loads = pool.map(raced.files.load, list(range(12)) * 4)
        assert_true_to_the_files(raced, fast, num_workers=3)
        list(loads)
    assert_true_to_the_files(raced, fast)
    assert raced.files.cache.used_bytes == alone.files.cache.used_bytes
