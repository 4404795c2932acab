"""Datasets in checkpoints: those that the releases pickled, and today's."""

import copy
import json
import multiprocessing
import os
import pickle
import pickletools
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

import hvd_data
from hvd_data.datasets.composed.identity import fingerprint
from tests.migrations import pickled_datasets
from tests.migrations.pickled_datasets import ROOT, WEB, builders, facts
from tests.storage.servers import web_server

FIXTURES = {
    version: zipfile.Path(Path(__file__).parents[1] / f"fixtures/datasets_{version}.zip")
    for version in ("0.1", "0.2")
}
EXPECTED = {
    version: json.loads((fixture / "expected.json").read_text())
    for version, fixture in FIXTURES.items()
}
STORED = [(version, name) for version, names in EXPECTED.items() for name in names]
NAMES = list(EXPECTED["0.2"])


@dataclass
class Data:
    root: Path
    host: str

    def unpickled(self, version, name):
        pickled = (FIXTURES[version] / name).read_bytes()
        return pickle.loads(
            pickled.replace(ROOT, bytes(self.root)).replace(WEB, self.host.encode())
        )

    def built(self, name):
        return builders(self.root, f"http://{self.host}")[name]()


@pytest.fixture(scope="module")
def data():
    with (
        pickled_datasets.short_root() as root,
        web_server(root) as port,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        for member in FIXTURES["0.2"].root.namelist():
            if member.startswith("data/") and not member.endswith("/"):
                path = Path(root, member.removeprefix("data/"))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes((FIXTURES["0.2"] / member).read_bytes())
        pickled_datasets.write_indexes(Path(root))
        yield Data(Path(root), f"127.0.0.1:{port}")


def nearly(value):
    """Other versions of the libraries move the last digit of an augmented picture's mean."""
    if isinstance(value, dict):
        return {key: nearly(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(nearly, value))
    return pytest.approx(value, abs=0.005) if isinstance(value, float) else value


@pytest.mark.parametrize(("version", "name"), STORED)
def test_a_released_pickle_opens_whole(data, version, name):
    dataset = data.unpickled(version, name)
    expected = nearly(EXPECTED[version][name]) if name == "PAWS" else EXPECTED[version][name]
    assert facts(dataset) == expected
    assert facts(pickle.loads(pickle.dumps(dataset))) == expected


def test_a_released_pickle_keeps_its_options(data):
    zipped, cached = (data.unpickled("0.2", name).files for name in ("web zip", "cache"))
    assert zipped.options.storage_options == {"headers": {"A": "b"}}
    assert (zipped.options.disk_cache, cached.cache.budget, cached.exif) == (10**6, 10**6, False)


@pytest.mark.parametrize("name", NAMES)
def test_copies_equal_their_dataset_and_a_pickle_names_nothing_private(data, name):
    dataset = data.built(name)
    pickled = pickle.dumps(dataset, 2)
    for twin in (pickle.loads(pickled), copy.copy(dataset), copy.deepcopy(dataset)):
        assert isinstance(dataset, type(twin))
        assert facts(twin) == facts(dataset)
    named = {text for code, text, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert {n for n in named if n.startswith(("hvd_data.datasets", "hvd_data.storage"))} <= {
        "hvd_data.datasets.pickling unpickled",
        "hvd_data.datasets.list_views IntegerView",
    }


@pytest.mark.parametrize("name", [name for name in NAMES if "web" not in name])
def test_a_checkpoint_opens_without_the_data(data, name):
    pickled, away = pickle.dumps(data.built(name)), f"{data.root}-away"
    os.rename(data.root, away)
    try:
        for dataset in (pickle.loads(pickled), data.unpickled("0.2", name)):
            assert len(dataset) == len(EXPECTED["0.2"][name]["samples"])
            if name not in ("array", "list of bytes"):
                with pytest.raises(FileNotFoundError):
                    dataset[0]
    finally:
        os.rename(away, data.root)


@pytest.mark.parametrize("is_on_the_web", [False, True])
def test_whole_addresses_need_no_working_directory(data, tmp_path, monkeypatch, is_on_the_web):
    top = f"http://{data.host}" if is_on_the_web else data.root
    (tmp_path / "job").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path / "job")
        pickled = pickle.dumps(hvd_data.ImageList([f"{top}/photos/dog/1.png"], [4]))
    (tmp_path / "job").rmdir()
    image, label = pickle.loads(pickled)[0]
    assert (image.getpixel((0, 0)), label) == ((40, 9, 0), 4)


@pytest.mark.parametrize("has_index", [False, True])
def test_files_that_were_added_since_are_no_samples(data, tmp_path, has_index):
    shutil.copytree(data.root / "photos", tmp_path / "photos")
    index = data.root / "photos.index" if has_index else None
    dataset = hvd_data.ImageFolder(tmp_path / "photos", index=index)
    pickled = pickle.dumps(dataset)
    (tmp_path / "photos/ant").mkdir()
    for name in ("ant/0.png", "cat/00.png"):
        Image.new("RGB", (4, 4)).save(tmp_path / "photos" / name)
    assert facts(pickle.loads(pickled)) == facts(dataset)


def test_a_table_of_signed_urls_reads_and_keeps_them_out_of_messages(data, tmp_path):
    url = f"http://{data.host}/photos/dog/1.png?X-Amz-Signature=hush"
    (tmp_path / "t.csv").write_text(f"file,label\n{url},4\n")
    image, label = pickle.loads(pickle.dumps(hvd_data.ImageTable(tmp_path / "t.csv")))[0]
    assert (image.getpixel((0, 0)), label) == ((40, 9, 0), 4)
    (tmp_path / "t.csv").write_text(f"file,label\n{url},4,5\n")
    with pytest.raises(ValueError, match=r"dog/1\.png") as refusal:
        hvd_data.ImageTable(tmp_path / "t.csv")
    assert "hush" not in str(refusal.value)


def test_other_shards_are_refused(data, tmp_path):
    shutil.copytree(data.root / "tars", tmp_path / "tars")
    pickled = pickle.dumps(hvd_data.ImageShards(tmp_path / "tars"))
    shutil.copy(tmp_path / "tars/1.tar", tmp_path / "tars/0.tar")
    with pytest.raises(OSError, match="other samples"):
        pickle.loads(pickled)[0]


class WithHandle(hvd_data.ImageFolder):
    def __getstate__(self):
        return {**vars(self), "handle": None}

    def __setstate__(self, state):
        vars(self).update(state, handle="opened again")


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_subclass_may_have_its_own_state(data, clone):
    dataset = WithHandle(data.root / "photos")
    dataset.handle = lambda: "cannot be pickled"
    twin = clone(dataset)
    assert (twin.handle, facts(twin)) == ("opened again", facts(dataset))


def test_a_released_pickle_opens_through_a_subclasss_own_state(data, monkeypatch):
    monkeypatch.setattr(pickled_datasets, "Weighted", WithHandle)
    dataset = data.unpickled("0.2", "subclass")
    assert (dataset.handle, dataset[3][1], dataset._scale) == ("opened again", "1", 2)


def test_signed_urls_have_their_released_fingerprint_too():
    urls = [f"http://127.0.0.1:1/{number}.png?X-Amz-Signature=monday" for number in range(8)]
    assert fingerprint(hvd_data.ImageList(urls), as_signed=True) == "cd67a1bb7785eedd"


def _report(dataset, pipe):
    files = dataset.files
    pipe.send(("part" in vars(files.source), files.part.token, files.cache.used_bytes))


def test_a_worker_gets_the_open_dataset_with_its_token_and_cache(data):
    dataset, context = data.built("zip"), multiprocessing.get_context("forkserver")
    dataset[0]
    ours, theirs = context.Pipe()
    worker = context.Process(target=_report, args=(dataset, theirs))
    worker.start()
    theirs.close()
    assert ours.recv() == (True, dataset.files.part.token, dataset.files.cache.used_bytes)
    worker.join()
    assert dataset.files.cache.used_bytes > 0
    assert pickle.loads(pickle.dumps(dataset)).files.part.token == dataset.files.part.token
