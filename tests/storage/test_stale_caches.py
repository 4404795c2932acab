"""A dataset that is built after a file has changed gets the new pixels, whatever is cached."""

import copy
import io
import os
import zipfile

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image
from torchvision.transforms import PILToTensor

from hvd_data import ImageFolder, ImageList, Loader
from hvd_data.cli.main import main
from hvd_data.datasets import ImageShards
from hvd_data.storage.errors import StorageError
from tests.datasets.making import noise
from tests.native.support import settle
from tests.storage.making import write_tar
from tests.storage.scripted import Scripted, ranged

CACHES = [{"cache": "1MB"}, {"disk_cache": "9MB"}, {"cache": "2MB", "disk_cache": "9MB"}]
SIZE = (80, 80)  # so that a middle member lies beyond the ends by which a copy is known


def bitmap(seed):
    """All have one length, which no codec shortens."""
    file = io.BytesIO()
    Image.fromarray(noise(seed, SIZE)).save(file, "BMP")
    return file.getvalue()


def members(seeds):
    return [(f"a/{number}.bmp", bitmap(seed)) for number, seed in enumerate(seeds)]


def write_folder(path, seeds):
    (path / "a").mkdir(parents=True, exist_ok=True)
    for name, data in members(seeds):
        (path / name).write_bytes(data)


def write_zip(path, seeds):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as archive:
        for name, data in members(seeds):
            archive.writestr(name, data)


def write_snappy(path, seeds):
    table = pyarrow.table({"image": list(map(bitmap, seeds)), "label": [0] * len(seeds)})
    pyarrow.parquet.write_table(table, path, compression="snappy", write_statistics=False)


FORMS = {
    "folder": (ImageFolder, write_folder),
    "t.tar": (ImageFolder, lambda path, seeds: write_tar(path, members(seeds))),
    "t.zip": (ImageFolder, write_zip),
    "t.parquet": (ImageShards, write_snappy),
}


def assert_shows(dataset, seeds):
    expected = np.stack([noise(seed, SIZE) for seed in seeds]).transpose(0, 3, 1, 2)
    for fast in (True, False):
        ((images, _),) = Loader(dataset, len(seeds), mode="val", num_workers=0, fast=fast)
        assert np.array_equal(images, expected)
    assert np.array_equal(copy.deepcopy(dataset)[1][0], expected[1])


def written_at_one_time(path, write, seeds):
    """As reproducible builds and `rsync -t` leave files. Gives their sizes."""
    write(path, seeds)
    files = sorted(path.glob("*/*")) if path.is_dir() else [path]
    for file in files:
        os.utime(file, (10**9, 10**9))
    settle()
    return [file.stat().st_size for file in files]


@pytest.mark.parametrize("caches", CACHES, ids=str)
@pytest.mark.parametrize("name", FORMS)
def test_a_local_file_with_its_old_size_and_time(tmp_path, name, caches):
    (kind, write), path = FORMS[name], tmp_path / name
    sizes = written_at_one_time(path, write, [1, 2, 3])
    old = kind(path, PILToTensor(), **caches)
    assert_shows(old, [1, 2, 3])
    assert written_at_one_time(path, write, [1, 9, 3]) == sizes
    assert_shows(kind(path, PILToTensor(), **caches), [1, 9, 3])
    assert_shows(kind(path, PILToTensor(), cache=caches.get("cache")), [1, 9, 3])


@pytest.mark.parametrize("caches", CACHES[:2], ids=str)
def test_a_remote_file_under_the_index_of_another_copy(tmp_path, remote, caches):
    write_folder(tmp_path / "tree", [1, 2, 3])
    assert main(["index", str(tmp_path / "tree"), "-o", str(tmp_path / "index")]) == 0
    url = remote.publish(tmp_path / "tree")
    old = ImageFolder(url, PILToTensor(), index=tmp_path / "index", **caches)
    assert_shows(old, [1, 2, 3])
    remote.proxy.replies.clear()
    assert_shows(old, [1, 2, 3])
    assert all(size == 1 or ".bmp" not in path for path, size in remote.proxy.replies)
    settle()
    remote.replace(f"{url}/a/1.bmp", bitmap(9))
    assert_shows(ImageFolder(url, PILToTensor(), index=tmp_path / "index", **caches), [1, 9, 3])


def test_a_remote_file_that_changes_between_its_version_and_its_bytes(tmp_path, remote):
    write_folder(tmp_path / "tree", [1])
    assert main(["index", str(tmp_path / "tree"), "-o", str(tmp_path / "index")]) == 0
    url = remote.publish(tmp_path / "tree")
    dataset = ImageFolder(url, index=tmp_path / "index", cache="1MB")
    dataset.files.source.version(0)
    settle()
    remote.replace(f"{url}/a/0.bmp", bitmap(9))
    with pytest.raises(StorageError, match=r"0\.bmp was replaced"):
        dataset[0]


@pytest.mark.parametrize("caches", CACHES, ids=str)
def test_an_archive_on_a_server_that_tells_no_versions(tmp_path, caches):
    path, datasets = tmp_path / "t.tar", []
    with Scripted(lambda request: ranged(request, path.read_bytes())) as server:
        for seeds in ([1, 2, 3], [1, 9, 3]):
            write_tar(path, members(seeds))
            datasets.append(ImageFolder(f"{server.url}/t.tar", PILToTensor(), **caches))
            assert_shows(datasets[-1], seeds)


def test_a_name_is_missing_from_an_archive_without_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a/", b"")
    with pytest.raises(FileNotFoundError, match=r"a/0\.png"):
        ImageList(["a/0.png"], [0], root=tmp_path / "t.zip")[0]
