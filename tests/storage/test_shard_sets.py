"""Folders of shards as other programs leave them: read rightly, or refused."""

import gzip
import pickle
import shutil
import tarfile
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torchvision.transforms import PILToTensor

from hvd_data import ImageFolder, ImageShards, Loader
from hvd_data.cli.main import main
from hvd_data.storage.errors import StorageError
from tests.datasets.making import noise
from tests.storage.making import picture, write_tar

PNG = picture(0)


def write(root, names):
    """Each shard has one sample, whose class is the shard's place in `names`."""
    for label, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"image": [PNG], "label": [label]}), root / name)
        else:
            write_tar(root / name, [("0.cls", b"%d" % label), ("0.png", PNG)])
    return root


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("t-00000-of-00003.parquet t-00001-of-00003.parquet", "t-00002-of-00003.parquet is miss"),
        ("t-1-of-3.tar t-3-of-3.tar", "t-2-of-3.tar is missing"),
        ("000.tar 001.tar 003.tar", "002.tar is missing"),
        ("a/00.tar a/01.tar b/00.tar b/02.tar", "b/01.tar is missing"),
        ("t-0-of-1.parquet t-0-of-2.parquet t-1-of-2.parquet", "two exports"),
        ("t-0-of-1-ab12.parquet t-0-of-1-cd34.parquet", "two exports"),
        ("0.tar 0.tgz", "two exports"),
        ("train/0.tar test/0.tar", "several splits"),
        ("split=train/0.parquet split=val/0.parquet", "several splits"),
    ],
)
def test_a_set_that_is_not_one_whole_is_refused_unless_it_is_listed(tmp_path, names, message):
    write(tmp_path, names := names.split())
    for files in (tmp_path, f"{tmp_path}/**/*"):
        with pytest.raises(ValueError, match=message):
            ImageShards(files)
    assert len(ImageShards([tmp_path / name for name in names])) == len(names)


@pytest.mark.parametrize(
    ("names", "pattern", "labels"),
    [
        ("t-1-of-2.tar t-2-of-2.tar", "", [0, 1]),
        ("t-0-of-4.tar t-1-of-4.tar", "t-[01]-*", [0, 1]),
        ("000.tar 001.tar 002.tar", "00[02].tar", [0, 2]),
        ("a/00.tar a/02.tar b/01.tar", "", [0, 1, 2]),
        ("2019.tar 2020.tar 2022.tar", "", [0, 1, 2]),
        ("n01440764.tar n01443537.tar", "", [0, 1]),
        ("part-00000.parquet part-00001.parquet part-00003.parquet", "", [0, 1, 2]),
        ("a.tar b.tar c.tar test_tube.tar train.tar", "", [0, 1, 2, 3, 4]),
        ("test-0.tar train-0.tar", "train-*", [1]),
        ("0.parquet _temporary/0/0.parquet _delta_log/0.parquet", "", [0]),
        ("0.parquet _temporary/0/0.parquet", "**/*.parquet", [0]),
        ("0.parquet _old/0.parquet", "_*/*", [1]),
        ("00000.tar 00001.tar 00000.parquet 00001.parquet", "", [0, 1]),
    ],
)
def test_what_is_whole_is_read(tmp_path, names, pattern, labels):
    assert ImageShards(write(tmp_path, names.split()) / pattern).targets == labels


@pytest.mark.parametrize("labels", [[3, 3, -1, 10], ["a b", "é/=", "a b", "c"]])
def test_partition_folders_give_their_column_as_in_pyarrow(tmp_path, labels):
    table = pa.table({"image": [PNG] * 4, "label": labels, "year": [1, 2, 3, 4]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["label", "year"])
    rows = pq.read_table(tmp_path).to_pylist()
    dataset = pickle.loads(pickle.dumps(ImageShards(tmp_path, PILToTensor())))
    assert [label for _, label in dataset] == [row["label"] for row in rows]
    ((_, batch),) = Loader(dataset, 4, mode="val", num_workers=0)
    assert list(batch) == [row["label"] for row in rows]
    assert ImageShards(tmp_path, fields="year").targets == [row["year"] for row in rows]
    pq.write_table(table.select(["image"]), tmp_path / "stray.parquet")
    with pytest.raises(ValueError, match=r"partitioned by 'label', and .*stray"):
        ImageShards(tmp_path)


def test_dots_in_keys_are_named(tmp_path):
    for stems in (["a.rf.1", "b.rf.2"], ["cat.0", "cat.1"]):
        members = [(f"{s}.{e}", d) for s in stems for e, d in [("cls", b"1"), ("png", PNG)]]
        with pytest.raises(ValueError, match="dots out"):
            ImageShards(write_tar(tmp_path / "t.tar", members))


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_parquets_types_of_bytes(tmp_path, compression):
    images, path = [picture(n % 2) for n in range(5)], tmp_path / "t.parquet"
    columns = [pa.array(images, kind) for kind in (pa.large_binary(), pa.binary_view())]
    for column in (*columns, pa.array(images).dictionary_encode()):
        cells = pa.StructArray.from_arrays([column, pa.array(["a"] * 5)], ["bytes", "path"])
        for images_ in (column, cells):
            pq.write_table(pa.table({"image": images_}), path, compression=compression)
            found = [image.tobytes() for (image,) in ImageShards(path)]
            assert found == [noise(n % 2).tobytes() for n in range(5)]
    cells = pa.array([{"path": "a.png"}], pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    pq.write_table(pa.table({"image": cells}), path, compression=compression)
    with pytest.raises(ValueError, match="paths, and not their bytes"):
        ImageShards(path)


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_small_parquet_file_takes_little_memory(tmp_path, compression):
    def repeated(value, count):
        codes = pa.repeat(pa.scalar(0, pa.int32()), count)
        table = pa.table({"image": pa.DictionaryArray.from_arrays(codes, pa.array([value]))})
        options = {"compression": compression, "store_schema": False}
        pq.write_table(table, tmp_path / "t.parquet", **options)
        return tmp_path / "t.parquet"

    with pytest.raises(StorageError, match="2,000,000 rows, and the limit"):
        ImageShards(repeated(PNG, 2_000_000))
    path, before = repeated(PNG + bytes(100_000), 3000), pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        dataset = ImageShards(path)
        assert dataset[2999][0].tobytes() == noise(0).tobytes()
        assert tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_a_compressed_tar_is_unpacked_once_and_again_when_that_is_lost(
    tmp_path, own_cache, compression
):
    path = tmp_path / f"t.tar.{compression}"
    for seed in (1, 2):
        members = [("a/0.cls", b"%d" % seed), ("a/0.png", picture(seed))]
        write_tar(path, members, mode=f"w:{compression}")
        dataset = ImageShards(path, PILToTensor())
        (copy,) = own_cache.glob("unpacked/*/*.tar")
        inode = copy.stat().st_ino
        assert ImageFolder(path)[0][0].tobytes() == noise(seed).tobytes()
        assert (copy.stat().st_ino, tarfile.is_tarfile(copy)) == (inode, True)
    shutil.rmtree(own_cache)
    ((images, labels),) = Loader(dataset, 1, mode="val", num_workers=0)
    assert (images[0].permute(1, 2, 0).tolist(), labels.tolist()) == (noise(2).tolist(), [2])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(StorageError, match=rf"t\.tar\.{compression} is cut short"):
        ImageShards(path)


def test_a_compressed_tar_in_a_bucket_with_an_index(tmp_path, s3, own_cache, monkeypatch):
    plain = write(tmp_path, ["t.tar"]) / "t.tar"
    (tmp_path / "t.tgz").write_bytes(gzip.compress(plain.read_bytes()))
    url = s3.publish(tmp_path / "t.tgz")
    assert main(["index", url, "-o", str(tmp_path / "index")]) == 0
    shutil.rmtree(own_cache)
    dataset = ImageShards(url, index=tmp_path / "index")
    assert (list(dataset), dataset.fingerprint) == (
        list(ImageShards(plain)),
        ImageShards(plain).fingerprint,
    )
    shutil.rmtree(own_cache)
    monkeypatch.setattr("hvd_data.storage.cache.unpacked._LEFT_FREE", 1 << 60)
    with pytest.raises(StorageError, match=r"nearly full.*HVD_DATA_CACHE_DIR"):
        dataset[0]
    (tmp_path / "t.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    with pytest.raises(StorageError, match="`zstd -d`"):
        ImageShards(tmp_path / "t.zst")
