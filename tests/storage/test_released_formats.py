"""Indexes and a disk cache that version 0.2 wrote."""

import shutil
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from hvd_data import ImageFolder, ImageShards

FIXTURES = Path(__file__).parent.parent / "fixtures"
DATA = FIXTURES / "index_v1"
FINGERPRINTS = {
    "shard.tar": "b92081ad4f811631",
    "shard.parquet": "a82833205d0ef0fb",
    "tree.zip": "72be78ec95210d0e",
    "tree": "72be78ec95210d0e",
}


class Bucket(MemoryFileSystem):
    """As the one from which the cache was filled."""

    def info(self, path, **options):
        return {**super().info(path, **options), "ETag": "one"}

    def ls(self, path, detail=True, **options):
        return [{**e, "ETag": "one"} if detail else e for e in super().ls(path, detail, **options)]

    def find(self, path, **options):
        return {name: self.info(name) for name in super().find(path, **options)}


def opened(root, name, **options):
    return (ImageShards if name.startswith("shard") else ImageFolder)(f"{root}/{name}", **options)


def assert_is_whole(dataset, name):
    assert [(image.getpixel((0, 0))[0], label) for image, label in dataset] == [(10, 0), (20, 1)]
    assert dataset.fingerprint == FINGERPRINTS[name]


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_an_index_of_version_1(name):
    assert_is_whole(opened(DATA, name, index=DATA / f"{name}.index"), name)
    assert_is_whole(opened(DATA, name), name)


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_disk_cache_of_version_1(name, own_cache, request):
    fsspec.register_implementation("memory", Bucket, clobber=True)
    request.addfinalizer(lambda: fsspec.register_implementation("memory", MemoryFileSystem, True))
    for file in filter(Path.is_file, DATA.rglob("*")):
        Bucket().pipe_file(f"/released/{file.relative_to(DATA)}", file.read_bytes())
    shutil.copytree(FIXTURES / "bytes-v1", own_cache / "bytes-v1")
    dataset = opened("memory://released", name, disk_cache="1MB")
    Bucket().rm("/released", recursive=True)
    assert_is_whole(dataset, name)
