"""While a copy is still being compared with its index, no sample has an old label."""

import itertools
import pickle
import subprocess
import sys
import threading
from copy import deepcopy
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torchvision.transforms import PILToTensor

from hvd_data import ImageFolder, ImageShards, Loader, World
from hvd_data.storage import audit
from hvd_data.storage.errors import StaleIndex
from hvd_data.storage.places import shards, trees
from tests.storage.making import write_tar
from tests.storage.test_stale_indexes import IMAGE, indexed

OLD, NEW = [0, 0, 0, 1, 0, 2], [0, 0, 1, 0, 0, 2]


def write_webdataset(path, labels, order=1, folder=""):
    pairs = (
        [(f"{folder}{number}.png", IMAGE), (f"{folder}{number}.cls", b"%d" % label)][::order]
        for number, label in enumerate(labels)
    )
    write_tar(path, itertools.chain(*pairs))


def write_parquet(path, labels, compression="none"):
    """Each group has one 0 and one 1 either way, so that the footer stays the same."""
    table = pa.table({"image": [IMAGE] * 6, "label": labels, "text": ["x" * 9999] * 6})
    codecs = {"image": compression, "label": "none", "text": "none"}
    pq.write_table(table, path, 2, compression=codecs, use_dictionary=False)


def write_tree(path, labels):
    write_tar(path, [(f"{label}/{number}.png", IMAGE) for number, label in enumerate(labels)])


FORMS = {
    "class last": (ImageShards, write_webdataset),
    "class first": (ImageShards, lambda *given: write_webdataset(*given, order=-1)),
    "long names": (ImageShards, lambda *given: write_webdataset(*given, folder="d" * 120 + "/")),
    "Parquet": (ImageShards, write_parquet),
    "snappy": (ImageShards, lambda *given: write_parquet(*given, "snappy")),
    "tree": (ImageFolder, write_tree),
}


@pytest.fixture
def compared(monkeypatch):
    """The files that were compared whole. The audit never comes to any."""
    numbers = []

    def noting(compare):
        return lambda *given: (numbers.append(given[-1]), compare(*given))

    monkeypatch.setattr(audit.Audit, "start", lambda *_: True)
    monkeypatch.setattr(shards, "compare_shard", noting(shards.compare_shard))
    monkeypatch.setattr(trees, "compare_archive", noting(trees.compare_archive))
    return numbers


def copy_with(tmp_path, write, labels):
    name = "s.parquet" if write in (FORMS["Parquet"][1], FORMS["snappy"][1]) else "s.tar"
    for folder, own in (("made", OLD), ("copy", labels)):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / name, own)
    return tmp_path / "copy" / name, indexed(tmp_path / "made" / name, tmp_path / "index")


@pytest.mark.parametrize("form", FORMS)
def test_a_true_copy_is_read_without_waiting_for_the_comparison(tmp_path, compared, form):
    kind, write = FORMS[form]
    place, index = copy_with(tmp_path, write, OLD)
    expected = sorted(OLD) if kind is ImageFolder else OLD
    assert [label for _, label in kind(place, index=index)] == expected
    ((_, labels),) = Loader(kind(place, PILToTensor(), index=index), 6, mode="val")
    assert labels.tolist() == expected
    assert compared == []


@pytest.mark.parametrize("options", [{}, {"cache": "1MB"}, {"disk_cache": "1MB"}], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_a_sample_with_another_label_is_refused_as_it_is_read(tmp_path, compared, form, options):
    kind, write = FORMS[form]
    place, index = copy_with(tmp_path, write, NEW)
    list(Loader(kind(place, PILToTensor(), **options), 6, mode="val"))  # fills the caches
    build = partial(kind, place, PILToTensor(), index=index, **options)
    assert build()[0][1] == 0
    with pytest.raises(StaleIndex, match="has other"):
        build()[2]
    for fast in (True, False):
        with pytest.raises(StaleIndex, match="has other"):
            next(iter(Loader(build(), 6, mode="val", num_workers=0, fast=fast, max_errors=9)))


def test_a_verdict_that_a_read_has_met_is_not_repeated_at_the_exit(tmp_path, monkeypatch):
    place, index = copy_with(tmp_path, write_webdataset, NEW)
    start, has_read = audit.Audit.start, threading.Event()
    monkeypatch.setattr(audit, "_AT_ONCE_SECONDS", 0)
    monkeypatch.setattr(
        audit.Audit, "start", lambda own, steps, _: start(own, [has_read.wait, *steps], 1)
    )
    dataset = ImageShards(place, index=index)
    assert (checks := dataset.files.source.part.audit) in audit._unsettled
    with pytest.raises(StaleIndex):
        dataset[2]
    assert checks not in audit._unsettled
    has_read.set()


def test_a_dataset_is_copied_while_its_files_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(audit.Audit, "start", lambda *_: True)
    place, index = copy_with(tmp_path, write_webdataset, OLD)
    dataset = ImageShards(place, index=index)
    twin, files = deepcopy(dataset), dataset.files.source.part.files

    class Meanwhile:
        def __reduce__(self):
            files.uncompared.pop(1)
            return int, ()

    files.uncompared[1] = Meanwhile()
    assert 0 in pickle.loads(pickle.dumps(files)).uncompared  # as for a spawned worker
    files.uncompared[0]()
    assert twin.files.source.part.is_direct


def test_a_remote_copy_is_checked_on_every_rank_within_the_same_request(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("HOROVOD_RANK", "1")
    monkeypatch.setenv("HOROVOD_SIZE", "2")
    place, index = copy_with(tmp_path, write_webdataset, NEW)
    dataset = ImageShards(s3.publish(place), index=index)  # the one shard is in rank 0's share
    s3.proxy.replies.clear()
    assert dataset[1][1] == 0
    assert len(s3.proxy.replies) == 1
    with pytest.raises(StaleIndex):
        dataset[2]


def test_no_rank_gets_its_last_batch_before_the_verdict(tmp_path, monkeypatch):
    place, index = copy_with(tmp_path, write_webdataset, OLD)
    dataset = ImageShards(place, PILToTensor(), index=index)
    checks, verdict = dataset.files.source.part.audit, threading.Event()

    def step():
        verdict.wait(30)
        raise StaleIndex("late")

    monkeypatch.setattr(audit, "_AT_ONCE_SECONDS", 0)
    checks.start([step])
    batches = iter(Loader(dataset, 1, world=World(1, 2)))
    next(batches), next(batches)
    threading.Timer(0.2, verdict.set).start()
    with pytest.raises(StaleIndex, match="late"):
        next(batches)


SHORT_JOB = """
import time
from concurrent.futures import ThreadPoolExecutor
from hvd_data.storage import audit, errors

def step():
    time.sleep(0.3)
    raise ThreadPoolExecutor().submit(errors.StaleIndex, "late").result()

audit._AT_ONCE_SECONDS = 0
audit.Audit().start([step])
print("trained")
"""


def test_a_job_that_ends_before_the_verdict_fails():
    job = subprocess.run([sys.executable, "-c", SHORT_JOB], capture_output=True, text=True)
    assert (job.returncode, job.stdout) == (1, "trained\n")
    assert "StaleIndex: late" in job.stderr
