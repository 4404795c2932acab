"""Shards as a table, against what went in and against the formats' own libraries."""

import io
import multiprocessing
import os
import pickle
import random
import shutil
import sys

import numpy as np
import pytest

from hvd_data.datasets.scanning import IMAGES
from hvd_data.storage.errors import MissingFile, StaleIndex, StorageError
from hvd_data.storage.fetching.pool import Meter
from hvd_data.storage.fetching.stage import Stage
from hvd_data.storage.formats.webdataset import decoded
from hvd_data.storage.index import host as indexing
from hvd_data.storage.places import shards
from hvd_data.storage.places.patterns import expanded
from hvd_data.storage.stores.access import Stores
from tests.storage.making import write_parquet, write_tar, write_webdataset
from tests.storage.servers import SECRET

BLOBS = [random.Random(n % 28).randbytes(3000 + n % 28) for n in range(30)]
LABELS = [n % 3 for n in range(30)]


def opened(files, **options):
    return shards.open_shards(files, IMAGES.by_name, **options)


def values(table, *columns):
    """One by one, which must equal what the fetch stage gives."""
    part, everything = table.part(*columns), np.arange(len(table))
    stage = Stage(iter([everything]), lambda indices: [(part, indices)], 1, 0, Meter())
    fetched = stage.take()[1][part.token]
    stage.close()
    singly = [pickle.loads(pickle.dumps(part)).value(0), *map(part.value, range(1, len(table)))]
    assert singly == [fetched[index] for index in range(len(table))]
    return singly


def indexed(files, path):
    indexing.write_index(opened(files)._index, Stores(), str(path))
    return path


@pytest.fixture
def tars(tmp_path):
    samples = ({"jpg": b, "cls": n, "txt": f"é{n}"} for b, n in zip(BLOBS, LABELS, strict=True))
    return write_webdataset(tmp_path / "tars", samples, 12)


def test_every_way_to_name_shards_gives_the_same_table(tars, s3):
    digests = set()
    for root in (tars, s3.publish(tars)):
        listed = [f"{root}/train-00{n}.tar" for n in range(3)]
        for files in (root, f"{root}/train-*.tar", f"{root}/train-{{000..002}}.tar", listed):
            table = opened(files)
            assert table.numbers("cls")[0].tolist() == LABELS
            digests.add(table.digest())
        assert values(table, "jpg") == BLOBS
        assert table.part("txt").name(13) == f"{root}/train-001.tar/000013.txt"
        with pytest.raises(MissingFile, match=r"train-003\.tar does not exist"):
            opened(f"{root}/train-{{000..003}}.tar")
        with pytest.raises(MissingFile, match="matches no file"):
            opened(f"{root}/val-*.tar")
    assert len(digests) == 1
    assert opened(f"{tars.parent}/**/*.tar").digest() in digests
    assert opened(listed[::-1]).digest() not in digests


def test_brace_ranges_expand_as_in_webdataset():
    from braceexpand import braceexpand

    for text in ("/{8..11}", "/{08..11}-{a,b}", "/{0..10}", "/{3..1}", "/{x}", "/{000..000}"):
        assert expanded(text) == list(braceexpand(text))


def test_members_group_as_in_webdataset(tmp_path):
    import webdataset

    names = ["d.1/a.JPG", "d.1/a.seg.png", "b.jpg", "__meta__/c.jpg", "c.png", "plain", "b.jpg"]
    members = [(name, str(n).encode()) for n, name in enumerate(names)]
    path = write_tar(tmp_path / "clean.tar", members)
    theirs = list(webdataset.WebDataset(str(path), shardshuffle=False))
    members[1:1] = [("d.1/._a.JPG", b"of macOS")]
    table = opened(write_tar(tmp_path / "t.tar", [*members, ("README.md", b"")]))
    assert sorted(table.columns) == ["jpg", "png", "seg.png"]
    assert values(table, "jpg", "png") == [s.get("jpg") or s["png"] for s in theirs]
    with pytest.raises(FileNotFoundError, match=r"t\.tar/b\.seg\.png is missing"):
        table.part("seg.png").value(1)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jpg", "b.jpg", "a.cls", "b.cls"], "--sort=name"),
        (["a.jpg", "a.JPG"], "twice"),
        ([f"a.{n}.jpg" for n in range(300)], "first dot"),
    ],
)
def test_a_tar_that_is_no_webdataset_is_named(tmp_path, names, message):
    with pytest.raises(StorageError, match=message):
        opened(write_tar(tmp_path / "t.tar", [(name, b"1") for name in names]))


def test_nothing_is_unpickled_or_allocated_on_a_members_word():
    saved, huge = io.BytesIO(), io.BytesIO()
    np.save(saved, np.array([{}]), allow_pickle=True)
    np.lib.format.write_array_header_1_0(
        huge, {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    )
    for data, message in ((saved, "allow_pickle"), (huge, "claims")):
        with pytest.raises(ValueError, match=message):
            decoded("npy", data.getvalue())
    assert decoded("pkl", b"raw") == b"raw"


@pytest.mark.parametrize(
    ("older", "is_plain"),
    [
        (None, True),
        ({"compression": "none", "row_group_size": 5}, True),  # with dictionary pages
        ({"compression": "snappy", "row_group_size": 5}, False),
        ({"compression": "zstd", "data_page_version": "2.0"}, False),
    ],
)
def test_parquet(tmp_path, s3, older, is_plain):
    boxes = [{"xy": [n, 0.5]} for n in range(30)]
    folder = write_parquet(tmp_path / "p", BLOBS, LABELS, list("abc"), 29, older, box=boxes)
    for root in (folder, s3.publish(folder)):
        table = opened(root)
        assert (table.numbers("label")[0].tolist(), table.classes("label")) == (LABELS, list("abc"))
        assert (values(table, "image"), values(table, "box")) == (BLOBS, boxes)
        assert table.part("image").is_plain == is_plain
    if older and older["compression"] == "snappy":
        assert table.part("image").layout().bounds.tolist() == [0, 5, 10, 15, 20, 25, 29, 30]


@pytest.mark.parametrize("older", [None, {"compression": "snappy"}])
def test_a_parquet_row_without_bytes_is_a_bad_sample(tmp_path, older):
    part = opened(write_parquet(tmp_path / "p", [b"1", None], [0, -1], ["a"], 9, older)).part(
        "image"
    )
    assert part.value(0) == b"1"
    with pytest.raises(FileNotFoundError, match=r"train-000\.parquet\[1\]\.image is missing"):
        part.value(1)


def test_parquet_files_that_are_cut_or_unlike_are_named(tmp_path, tars):
    one = write_parquet(tmp_path / "one", BLOBS, LABELS, list("abc"), 30) / "train-000.parquet"
    other = write_parquet(tmp_path / "other", BLOBS, LABELS, list("cba"), 30)
    for files, fact in (([one, other], "classes"), ([one, tars], "format")):
        with pytest.raises(StorageError, match=f"differ in their {fact}"):
            opened(files)
    whole = one.read_bytes()
    for data, message in [
        (whole[:-100], "cut short"),
        (whole[:-8] + b"\xff\xff\xff\x7fPAR1", "claims a footer"),
        (whole[:-600] + bytes(592) + whole[-8:], "cannot read"),
    ]:
        one.write_bytes(data)
        with pytest.raises(StorageError, match=message):
            opened(one)


def test_row_groups_past_the_budget_are_read_in_turns(tmp_path, monkeypatch):
    older = {"compression": "snappy", "row_group_size": 10}
    part = opened(write_parquet(tmp_path / "p", BLOBS, LABELS, list("abc"), 30, older)).part(
        "image"
    )
    monkeypatch.setenv("HVD_DATA_FETCH_MEMORY", "50kB")
    batches, meter = np.arange(30).reshape(3, 10).T, Meter()
    stage = Stage(iter(batches), lambda indices: [(part, indices)], 3, 30, meter)
    with pytest.warns(UserWarning, match="HVD_DATA_FETCH_MEMORY"):
        taken = [stage.take()[1][part.token] for _ in batches]
    stage.close()
    assert taken == [{index: BLOBS[index] for index in batch} for batch in batches]
    assert meter.most_held <= 50_000
    assert meter.fetched_bytes < 6 * sum(map(len, BLOBS))  # 10 times, if read singly


def test_a_host_indexes_once_and_again_after_a_change(tars, tmp_path, monkeypatch, own_cache):
    build = shards.index_shards

    def logged(*arguments):
        with open(tmp_path / "log", "a") as log:
            log.write("x")
        return build(*arguments)

    monkeypatch.setattr(shards, "index_shards", logged)
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=lambda: sys.exit(len(opened(tars)))) for _ in range(3)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(60)
    assert ([rank.exitcode for rank in ranks], (tmp_path / "log").read_text()) == ([30] * 3, "x")
    (kept,) = own_cache.glob("indexes/*.index")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert len(opened(tars)) == 30
    write_tar(tars / "train-002.tar", [("a.jpg", b"1")])
    assert (len(opened(tars)), (tmp_path / "log").read_text()) == (25, "xxx")


def test_an_unusable_cache_folder_and_slow_indexing_are_told(tars, monkeypatch):
    monkeypatch.setenv("HVD_DATA_CACHE_DIR", str(tars / "train-000.tar" / "below a file"))
    monkeypatch.setattr(indexing, "SLOW_SECONDS", 0)
    with pytest.warns(UserWarning, match="HVD_DATA_CACHE_DIR|index=FILE") as said:
        assert values(opened(tars), "jpg") == BLOBS
    assert len(said) == 2


def test_an_index_moves_with_the_shards(tars, remote, tmp_path, own_cache):
    root, index = remote.publish(tars), remote.publish(indexed(tars, tmp_path / "index"))
    assert values(opened(root, index=index), "jpg") == BLOBS
    remote.proxy.replies.clear()
    assert opened(f"{root}/*.tar", index=index).digest() == opened(tars).digest()
    assert remote.proxy.sent < 10_000  # listings alone
    assert values(opened(f"{root}/train-00[12].tar", index=index), "jpg") == BLOBS[12:]
    assert not any(SECRET.encode() in path.read_bytes() for path in own_cache.glob("*/*.index"))


def test_a_web_server_lists_nothing(tars, web):
    with pytest.raises(StorageError, match=r"lists nothing.*index="):
        opened(f"{web.publish(tars)}/*.tar")
    assert len(opened(f"{web.publish(tars)}/train-{{000..002}}.tar")) == 30


def test_a_stale_index_is_named(tars, tmp_path):
    index, copy = indexed(tars, tmp_path / "index"), shutil.copytree(tars, tmp_path / "copy")
    data = (tars / "train-001.tar").read_bytes()
    for folder, changed, sign in [
        (copy, data + bytes(512), "now has"),
        (copy, data.replace(BLOBS[12], BLOBS[12][::-1]), "other content"),
        (tars, data.replace(BLOBS[18], BLOBS[18][::-1]), "written since"),
    ]:
        (folder / "train-001.tar").write_bytes(changed)
        with pytest.raises(StaleIndex, match=rf"train-001\.tar .*{sign}.*hvd-data index"):
            opened(folder, index=index)
    os.rename(copy / "train-001.tar", copy / "train-009.tar")
    with pytest.raises(StaleIndex, match=r"lacks .*train-009"):
        opened(copy, index=index)
    os.remove(copy / "train-009.tar")
    with pytest.raises(MissingFile, match=r"train-001\.tar is in the index"):
        opened(copy, index=index)


def test_a_file_that_is_no_sound_index_is_named(tars, tmp_path):
    whole = indexed(tars, tmp_path / "index").read_bytes()
    for data, message in [
        (b"", "is no index"),
        (pickle.dumps(list(range(99))), "is no index"),
        (whole[:-1], "damaged"),
        (whole[:-70] + bytes([whole[-70] ^ 1]) + whole[-69:], "damaged"),
        (whole[:8] + b"\2" + whole[9:], "version 2.*Upgrade"),
    ]:
        (tmp_path / "index").write_bytes(data)
        with pytest.raises(StorageError, match=message):
            indexing.read_index(Stores(), str(tmp_path / "index"))
