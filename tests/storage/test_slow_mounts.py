"""Local files are read directly or fetched ahead, as each pass finds them. Nothing else differs."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from torchvision import transforms as T
from torchvision.transforms import v2

from hvd_data import ImageFolder, ImageList, Loader, PairedFolder
from hvd_data.datasets import ImageShards
from hvd_data.datasets.encoded import EncodedImages
from hvd_data.storage.errors import StorageError
from hvd_data.storage.fetching import latency
from hvd_data.storage.stores.local import LocalStore
from tests.datasets.making import write_images
from tests.native.support import settle
from tests.storage.making import picture, run, write_parquet, write_tar, write_webdataset

CROP = T.Compose([T.RandomCrop(8), T.PILToTensor()])
PAIR_CROP = v2.Compose([v2.RandomCrop(8), v2.PILToTensor()])
NAMES = [f"{side}/{number}.png" for side in ("blur", "sharp") for number in range(4)]
PLACES = {
    "folder": lambda at, **options: ImageFolder(at / "tree", CROP, **options),
    "tar": lambda at, **options: ImageFolder(at / "tree.tar", CROP, **options),
    "zip": lambda at, **options: ImageFolder(at / "tree.zip", CROP, **options),
    "pairs": lambda at, **options: PairedFolder(at / "tree.tar", transform=PAIR_CROP, **options),
    "shards": lambda at, **options: ImageShards(at / "shards", CROP, **options),
    "list": lambda at, **options: ImageList(
        [at / "tree" / name for name in NAMES], [0] * len(NAMES), CROP, root=at, **options
    ),
}


@pytest.fixture
def data(tmp_path):
    tree = write_images(tmp_path / "tree", NAMES)
    run(tree, "tar", "-cf", "../tree.tar", ".")
    run(tree, "zip", "-r0", "../tree.zip", ".")
    write_webdataset(tmp_path / "shards", ({"png": picture(n), "cls": n} for n in range(8)), 3)
    settle()
    return tmp_path


@pytest.fixture
def reads(monkeypatch):
    """The files that this process fetches from."""
    seen, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda *given: seen.append(given[1]) or read(*given))
    return seen


@pytest.fixture
def epoch(monkeypatch):
    monkeypatch.setattr("hvd_data.pipeline.fetch._SMALL_FILE", 0)

    def as_lists(dataset, is_slow, **options):
        monkeypatch.setattr(latency, "_SLOW_SECONDS", 0 if is_slow else 60)
        loader = Loader(dataset, 3, **{"num_workers": 0, "seed": 0, **options})
        return [[part.tolist() for part in batch] for batch in loader]

    return as_lists


@pytest.mark.parametrize("is_slow_at_first", [False, True])
@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_pixels_cached_one_way_serve_the_other(data, epoch, reads, place, fast, is_slow_at_first):
    expected = epoch(PLACES[place](data), False, fast=fast)
    dataset = PLACES[place](data, cache="1MB")
    cache = dataset.ingredients().sources[0].cache
    reads.clear()
    assert epoch(dataset, is_slow_at_first, fast=fast) == expected
    assert reads or not is_slow_at_first
    used = cache.used_bytes
    assert used > 0

    reads.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EncodedImages, "decode", None)
        assert epoch(dataset, not is_slow_at_first, fast=fast) == expected
        dataset[0]
    assert (cache.used_bytes, reads) == (used, [])


def test_workers_and_their_rank_keep_one_copy(data, epoch):
    dataset = PLACES["folder"](data, cache="1MB")
    list(dataset)
    used = dataset.files.cache.used_bytes
    epoch(dataset, True, fast=False, num_workers=2)
    assert dataset.files.cache.used_bytes == used


def test_a_slow_moment_is_not_remembered(data, epoch, monkeypatch):
    dataset = PLACES["folder"](data, cache="1MB")
    epoch(dataset, True)
    monkeypatch.setattr(latency, "_SLOW_SECONDS", 60)
    loader = Loader(dataset, 3)
    list(loader)
    assert "fetched_bytes" not in loader.stats()


@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.parametrize("fast", [False, True])
def test_the_pixels_of_a_new_archive_never_serve_the_old_index(tmp_path, epoch, fast, is_slow):
    def dataset_of(seeds):
        write_tar(tmp_path / "t.tar", [(f"a/{n}.png", picture(s)) for n, s in enumerate(seeds)])
        settle()
        return ImageFolder(tmp_path / "t.tar", CROP, cache="1MB")

    old, new = dataset_of([1, 2]), dataset_of([3, 4])
    epoch(new, is_slow, fast=fast)
    with pytest.raises(StorageError, match="was replaced"):
        epoch(old, is_slow, fast=fast)
    with pytest.raises(StorageError, match="was replaced"):
        old[0]


def listed_but_lacking(folder):
    write_tar(folder / "t.tar", [("1.png", picture(1))])
    return ImageList(["1.png", "gone.png"], [0, 1], CROP, root=folder / "t.tar", cache="1MB")


def null_in_parquet(folder):
    """This encoding puts nothing between one value and the next."""
    packed = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    packed["column_encoding"] = {"image.bytes": "DELTA_LENGTH_BYTE_ARRAY"}
    write_parquet(folder, [picture(1), None, picture(2)], [0, 1, 2], list("abc"), 3, packed)
    return ImageShards(folder, CROP, cache="1MB")


@pytest.mark.filterwarnings("ignore:Sample 1 ")
@pytest.mark.parametrize("is_slow", [False, True])
@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("make", [listed_but_lacking, null_in_parquet])
def test_a_missing_member_never_gets_anothers_pixels(tmp_path, epoch, make, fast, is_slow):
    dataset = make(tmp_path)
    settle()
    for _ in range(2):
        batches = epoch(dataset, is_slow, fast=fast, mode="val", max_errors=1)
        assert [labels for _, labels in batches] == [[0, 2][: len(dataset) - 1]]
    with pytest.raises(FileNotFoundError, match="is missing from its archive or shard"):
        dataset[1]


def test_a_fetched_archive_is_not_asked_about_each_image(tmp_path, epoch, monkeypatch):
    path = write_tar(tmp_path / "t.tar", [(f"a/{n}.png", picture(n)) for n in range(300)])
    settle()
    dataset, asked, stat = ImageFolder(path, CROP, cache="1MB"), [], os.stat
    monkeypatch.setattr(os, "stat", lambda name, **how: asked.append(name) or stat(name, **how))
    epoch(dataset, True, fast=True)
    assert 0 < asked.count(str(path)) < 30


PROBING = """
import sys
from hvd_data.native import core
from hvd_data.storage.fetching.latency import Probe
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.loose import LooseFiles
from hvd_data.storage.stores.access import Stores

for problem in (core.problem(), "there is no core"):
    core.problem = lambda: problem
    probe = Probe([LooseFiles(Stores(), sys.argv[1], PackedStrings(["blur/0.png"]))])
    print(probe.is_slow, probe.largest_file)
"""


def test_a_mount_that_answers_late_is_slow_with_or_without_the_core(data):
    source = Path(__file__).parents[2] / "benchmarks/storage/slow_mount.c"
    run(data, "cc", "-shared", "-fPIC", "-o", "slow.so", source, "-ldl")
    slow = {"LD_PRELOAD": str(data / "slow.so"), "SLOW_FOLDER": str(data / "tree")}
    command = [sys.executable, "-c", PROBING, data / "tree"]
    printed = subprocess.check_output(command, env=os.environ | slow, text=True, timeout=120)
    assert printed.splitlines() == [f"True {(data / 'tree/blur/0.png').stat().st_size}"] * 2


@pytest.mark.parametrize(
    ("cache", "small", "fetches"), [(None, 10**6, 16), ("1MB", 0, 8), ("2MB", 10**6, 0)]
)
def test_a_slow_folder_is_fetched_ahead_or_gets_more_threads(
    data, reads, monkeypatch, cache, small, fetches
):
    monkeypatch.setattr("hvd_data.pipeline.fetch._SMALL_FILE", small)
    expected = [images for images, _ in Loader(ImageFolder(data / "tree", CROP), 3, seed=0)]
    reads.clear()
    monkeypatch.setattr(latency, "_SLOW_SECONDS", 0)
    loader = Loader(ImageFolder(data / "tree", CROP, cache=cache), 3, fast=True, seed=0)
    assert all(torch.equal(a, b) for (a, _), b in zip(loader, expected, strict=True))
    list(loader)
    assert len(reads) == fetches
    assert fetches or threading.active_count() > 48
    write_images(data / "tree", NAMES[:1], (3, 3))
    loader.dataset.transform = None
    assert loader.dataset[0][0].size == (3, 3)
