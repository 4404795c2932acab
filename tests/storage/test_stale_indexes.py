"""Data that changed under an index gives the new data or an error, never the old labels."""

import os
import pickle
import shutil
import threading
from copy import deepcopy
from functools import partial
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torch.utils.data import DataLoader
from torchvision.transforms import PILToTensor

from hvd_data import Advice, ImageFolder, ImageShards, Loader
from hvd_data.cli.main import main
from hvd_data.storage import audit
from hvd_data.storage.errors import Outage, StaleIndex, StorageError
from hvd_data.storage.index import file, host
from hvd_data.storage.places import shards
from tests.datasets.making import write_images
from tests.native.support import settle
from tests.storage.making import picture, run, write_tar

IMAGE = picture(0) + bytes(20_000)  # so that the middle lies beyond both ends
OLD, NEW = [0, 0, 1, 0, 0], [0, 1, 0, 0, 0]


def write_shard(path, labels):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".tar":
        write_tar(
            path,
            [
                m
                for n, c in enumerate(labels)
                for m in [(f"{n}.png", IMAGE), (f"{n}.cls", b"%d" % c)]
            ],
        )
    else:
        table = pa.table({"image": [IMAGE] * 5, "label": labels, "text": ["x" * 9999] * 5})
        pq.write_table(table, path, compression="none", use_dictionary=False)
    os.utime(path, (10**9, 10**9))
    settle()
    return path


def indexed(place, out):
    assert main(["index", str(place), "-o", str(out)]) == 0
    return out


@pytest.mark.parametrize("name", ["s.tar", "s.parquet"])
def test_labels_corrected_at_the_same_size_and_time(tmp_path, name):
    path = write_shard(tmp_path / "made" / name, OLD)
    index, copy = indexed(path, tmp_path / "index"), write_shard(tmp_path / "copy" / name, OLD)
    for place in (path, copy):
        running = [
            ImageShards(place, PILToTensor(), index=index, disk_cache=d) for d in (None, "9MB")
        ]
        pickled = pickle.dumps(ImageShards(place))
        place.chmod(0o600)  # which changes nothing
        for dataset in running:
            assert [int(label) for _, label in Loader(dataset, 1, mode="val")] == OLD
        write_shard(place, NEW)
        for dataset in running:
            with pytest.raises(StaleIndex, match="other samples or labels"):
                list(Loader(dataset, 1, mode="val"))
        with pytest.raises(StaleIndex, match="other samples or labels"):
            ImageShards(place, index=index)
        with pytest.raises(StorageError, match="pickled"):
            pickle.loads(pickled)[0]
        assert ImageShards(place).targets == NEW


def test_labels_corrected_in_an_uploaded_copy(tmp_path, remote):
    path = write_shard(tmp_path / "s.tar", OLD)
    index, url = (
        indexed(path, tmp_path / "index"),
        remote.publish(write_shard(tmp_path / "c/s.tar", NEW)),
    )
    with pytest.raises(StaleIndex, match="other samples or labels"):
        ImageShards(url, index=index)


@pytest.mark.parametrize("program", [("tar", "--sort=name", "-cf"), ("zip", "-X0r")])
def test_a_member_moved_in_a_copy_of_an_archive(tmp_path, program, s3):
    def archive(name, middle):
        for path in ("a/0.png", "a/1.png", middle, "z/0.png", "z/1.png"):
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_bytes(IMAGE)
            os.utime(tmp_path / name / path, (10**9, 10**9))
        names = "a/0.png", "a/1.png", middle, "z/0.png", "z/1.png"
        run(tmp_path / name, *program, f"../{name}.{program[0]}", *names)
        return tmp_path / f"{name}.{program[0]}"

    index = indexed(archive("made", "a/2.png"), tmp_path / "index")
    assert len(ImageFolder(s3.publish(archive("same", "a/2.png")), index=index)) == 5
    with pytest.raises(StaleIndex, match=r"other (members|content)"):
        ImageFolder(archive("moved", "z/2.png"), index=index)


def test_a_check_that_takes_long_fails_a_later_read(tmp_path, s3, monkeypatch):
    index = indexed(write_shard(tmp_path / "s.tar", OLD), tmp_path / "index")
    url, may_end = s3.publish(write_shard(tmp_path / "s.tar", NEW)), threading.Event()
    compare = shards.compare_shard
    monkeypatch.setattr(shards, "compare_shard", lambda *a: (may_end.wait(30), compare(*a)))
    monkeypatch.setattr(audit, "_AT_ONCE_SECONDS", 0)
    with pytest.warns(Advice, match="in the background"):
        dataset = deepcopy(ImageShards(url, PILToTensor(), index=index))
    batches = iter(Loader(dataset, 5, mode="val", max_errors=9))
    threading.Timer(0.3, may_end.set).start()
    with pytest.raises(StaleIndex):
        list(batches)
    with pytest.raises(StaleIndex):
        dataset[0]


def test_an_outage_does_not_end_an_audit():
    answers, checks = [StaleIndex("stale"), Outage("down")], audit.Audit()

    def step():
        raise answers.pop()

    with pytest.raises(Outage):
        checks.start([step])
    with pytest.raises(StaleIndex):
        checks.finish()


@pytest.mark.parametrize("largest_unmapped", [0, 10**6])
def test_an_index_that_is_overwritten_under_a_job(tmp_path, monkeypatch, largest_unmapped):
    for module in (file, host):
        monkeypatch.setattr(module, "LARGEST_UNMAPPED", largest_unmapped)
    index = indexed(write_shard(tmp_path / "s.tar", OLD), tmp_path / "index")
    dataset = ImageShards(tmp_path / "s.tar", index=index)
    shutil.copyfile(indexed(write_shard(tmp_path / "t.tar", NEW), tmp_path / "other"), index)
    assert [label for _, label in dataset] == OLD


@pytest.mark.parametrize("name", ["33/x/new.png", "21/x/y/z/new.png", "39/x/bare"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_file_added_anywhere_in_a_tree(tmp_path, request, name, is_remote):
    tree = write_images(tmp_path / "tree", [f"{n:02}/x/0.png" for n in range(21, 40)])
    index = indexed(tree, tmp_path / "index")
    copy = shutil.copytree(tree, tmp_path / "copy")
    (copy / "logs").mkdir()
    for harmless in ("logs/a.txt", "33/README"):
        (copy / harmless).write_text("no sample")
    place = request.getfixturevalue("s3").publish if is_remote else str
    assert len(ImageFolder(place(copy), index=index)) == 19
    times = {path: path.stat().st_mtime_ns for path in copy.rglob("*")}
    write_images(copy, [name])
    for path, time in times.items():
        os.utime(path, ns=(time, time))
    with pytest.raises(StaleIndex, match="is new"):
        ImageFolder(place(copy), index=index)


def test_keys_that_may_not_list_read_by_an_index(tmp_path, s3):
    tree = write_images(tmp_path / "tree", ["a/0.png", "b/0.png"])
    url, index = s3.publish(tree), indexed(tree, tmp_path / "index")
    s3.proxy.always = lambda request: 403 if "list-type" in request.path else None
    assert [label for _, label in ImageFolder(url, index=index, disk_cache="1MB")] == [0, 1]


@pytest.mark.parametrize("cache", [{"cache": "1MB"}, {"disk_cache": "1MB"}], ids=str)
@pytest.mark.parametrize("inner", ["", "t.tar"])
def test_an_object_replaced_behind_a_cache(tmp_path, remote, monkeypatch, cache, inner):
    tree = write_images(tmp_path / "tree", ["a/0.png"])
    run(tree, "tar", "-cf", "t.tar", "a")
    url, name = remote.publish(tree), inner or "a/0.png"
    place = f"{url}/{inner}"
    options = {
        "index": indexed(tree / inner if "http" in url else place, tmp_path / "index"),
        **cache,
    }
    running = ImageFolder(place, **options)
    running[0]
    remote.replace(f"{url}/{name}", (tree / name).read_bytes() + b"more")
    with pytest.raises(StorageError):
        ImageFolder(place, **options)[0]
    monkeypatch.setattr(audit, "_LONGEST_TRUST", 0)
    with pytest.raises(StorageError, match="was replaced"):
        running[0], running.files.source.part.audit.finish()


@pytest.mark.parametrize("cache", [{"cache": "1MB"}, {"disk_cache": "1MB"}], ids=str)
@pytest.mark.parametrize("inner", ["", "t.tar"])
@pytest.mark.parametrize(
    "loader", [Loader, partial(DataLoader, num_workers=1)], ids=["ours", "torch's"]
)
def test_the_next_epoch_sees_an_object_replaced_behind_a_cache(tmp_path, s3, cache, inner, loader):
    tree = write_images(tmp_path / "tree", ["a/0.png", "a/1.png"])
    run(tree, "tar", "-cf", "t.tar", "a")
    url, name = s3.publish(tree), inner or "a/0.png"
    dataset = ImageFolder(f"{url}/{inner}", PILToTensor(), **cache)
    assert len(list(Loader(dataset, 1))) == 2
    s3.replace(f"{url}/{name}", (tree / name).read_bytes()[::-1])
    with pytest.raises(StorageError, match="same size and another version"):
        next(iter(loader(dataset, 1)))


def test_a_long_renewal_takes_a_tenth_of_the_time(monkeypatch):
    now, renewals = [1000.0], []
    monkeypatch.setattr(audit, "_AT_ONCE_SECONDS", 2)
    monkeypatch.setattr(audit, "time", SimpleNamespace(monotonic=lambda: now[0]))
    checks = audit.Audit(lambda: [lambda: renewals.append(now[0])], started=988)
    checks.start([])
    for now[0] in (1001, 1099, 1100, 1101):
        checks.lapse(), checks.renew(), checks.renew()
    assert renewals == [1100, 1101]


@pytest.mark.parametrize("is_opened_before", [False, True])
def test_a_replacement_of_the_same_size_makes_an_index_stale(tmp_path, s3, is_opened_before):
    url = s3.publish(tree := write_images(tmp_path / "tree", ["a/0.png"]))
    build = partial(ImageFolder, url, index=indexed(url, tmp_path / "index"))
    dataset = is_opened_before and build()
    s3.replace(f"{url}/a/0.png", (tree / "a/0.png").read_bytes()[::-1])
    with pytest.raises(StaleIndex, match="same size and another version"):
        dataset[0] if dataset else build()
