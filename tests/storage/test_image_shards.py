import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import transforms as T

from hvd_data import Loader
from hvd_data.cli.main import main
from hvd_data.datasets import ImageShards
from hvd_data.storage.errors import StorageError
from tests.datasets.making import noise
from tests.storage.making import picture, write_parquet, write_tar, write_webdataset

pytestmark = pytest.mark.filterwarnings("ignore:This loader gives the same order")

COUNT = 20
PICTURES, LABELS = list(map(picture, range(COUNT))), [n % 3 for n in range(COUNT)]
CROP = T.Compose([T.RandomCrop(8), T.PILToTensor()])
SNAPPY = {"compression": "snappy", "row_group_size": 4}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    root, captions = tmp_path_factory.mktemp("forms"), [f"é {n}" for n in range(COUNT)]
    samples = (
        {
            "png": PICTURES[n],
            "cls": LABELS[n],
            "txt": captions[n],
            "json": {"n": n},
            "npy": noise(n),
        }
        for n in range(COUNT)
    )
    return {
        "tar": write_webdataset(root / "tar", samples, 8),
        "parquet": write_parquet(root / "new", PICTURES, LABELS, list("abc"), 8, txt=captions),
        "snappy": write_parquet(
            root / "old", PICTURES, LABELS, list("abc"), 8, SNAPPY, txt=captions
        ),
    }


def batches(dataset, **options):
    loader = Loader(dataset, 6, **{"num_workers": 0, "seed": 0, **options})
    return [[c.tolist() if torch.is_tensor(c) else list(c) for c in batch] for batch in loader]


@pytest.mark.parametrize("form", ["tar", "parquet", "snappy"])
def test_items_and_both_paths(forms, form):
    dataset = pickle.loads(pickle.dumps(ImageShards(forms[form])))
    assert [(np.asarray(image).tolist(), label) for image, label in dataset] == [
        (noise(n).tolist(), LABELS[n]) for n in range(COUNT)
    ]
    assert (dataset.targets, getattr(dataset, "classes", None)) == (
        LABELS,
        None if form == "tar" else list("abc"),
    )
    for options in ({}, {"fields": []}, {"fields": "txt", "target_transform": str.upper}):
        dataset = ImageShards(forms[form], CROP, cache="1MB", **options)
        assert batches(dataset, fast=True) == batches(dataset, fast=False)
    assert dataset[-1][1] == f"É {COUNT - 1}"
    assert not hasattr(dataset, "targets")


def test_members_are_decoded_by_their_extension(forms):
    _, data, array, raw = ImageShards(forms["tar"], fields=["json", "npy", "png"])[3]
    assert (data, array.tolist(), raw) == ({"n": 3}, noise(3).tolist(), PICTURES[3])


def test_mistakes_are_named(forms, tmp_path):
    two = write_tar(tmp_path / "two.tar", [("a.jpg", PICTURES[0]), ("a.seg.png", PICTURES[1])])
    assert np.array_equal(ImageShards(two, image="seg.png")[0][0], noise(1))
    lacking = [("a.png", b""), ("a.cls", b"1"), ("b.png", b""), ("b.cls", b"cat")]
    for files, options, message in [
        (two, {}, r"'jpg', 'seg\.png'; choose one with image="),
        (two, {"image": "jpg", "target_transform": int}, "has no class"),
        (forms["tar"], {"fields": ["caption"]}, "names 'caption', and .* has only 'cls'"),
        (forms["parquet"], {"image": "label"}, "no column of encoded images"),
        (write_tar(tmp_path / "t.tar", lacking), {}, r"t\.tar/b\.cls is missing, or is no whole"),
        (write_tar(tmp_path / "empty.tar", []), {}, "holds no samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            ImageShards(files, **options)


def test_a_folder_of_several_splits_is_refused_and_split_by_the_commands(forms, tmp_path, capsys):
    folder = shutil.copytree(forms["tar"], tmp_path / "data")
    (folder / "train-002.tar").rename(folder / "validation-000.tar")
    with pytest.raises(ValueError, match=r"several splits.*train-\*"):
        ImageShards(folder)
    assert main(["check", str(folder), "--json", "--workers", "1"]) == 0
    found = json.loads(capsys.readouterr().out)["splits"]
    assert [(split["name"], split["images"]) for split in found] == [("train", 16), ("val", 4)]


def test_bad_samples_count_under_max_errors(tmp_path):
    members = [("a.png", PICTURES[0]), ("a.json", b"1"), ("b.png", b"junk"), ("b.json", b"2")]
    members += [("c.json", b"3"), ("d.png", PICTURES[0]), ("d.json", b"{")]
    for fast in (True, False):
        dataset = ImageShards(write_tar(tmp_path / "t.tar", members), CROP, fields="json")
        loader = Loader(dataset, 4, mode="val", max_errors=3, fast=fast, num_workers=0)
        assert [values.tolist() for _, values in loader] == [[1]]
        assert [Path(error.path).name for error in loader.errors] == ["b.png", "c.png", "d.png"]


@pytest.mark.usefixtures("quick_disk")
def test_a_local_shard_that_is_replaced_mid_run_is_named(tmp_path):
    members = [(f"{n}.png", PICTURES[0]) for n in range(40)]
    shard = write_tar(tmp_path / "t.tar", members)
    running = iter(Loader(ImageShards(shard, CROP), 2, fast=True))
    next(running)
    write_tar(shard, members[::-1])
    with pytest.raises(StorageError, match=r"t\.tar was replaced"):
        list(running)


def test_the_commands_take_shards_and_archives_in_a_bucket(forms, s3, tmp_path, capsys):
    def result(*words):
        status = main([*map(str, words), "--json"])
        return status, json.loads(capsys.readouterr().out)

    url = s3.publish(forms["parquet"])
    assert result("index", url, "-o", f"{url}.index")[1]["samples"] == COUNT
    status, found = result("check", url, "--index", f"{url}.index", "--workers", "1")
    assert (status, found["splits"][0]["classes"]) == (0, {"a": 7, "b": 7, "c": 6})
    sheet = result("preview", f"{url}/*.parquet", "--out", tmp_path / "s.png", "--ranks", "1")[1]
    tiles = sheet["ranks"][0]
    assert [tile["label"] for tile in tiles] == ["abc"[tile["index"] % 3] for tile in tiles]

    tree = s3.publish(write_tar(tmp_path / "t.tar", [("a/1.png", PICTURES[0]), ("b/2.png", b"?")]))
    status, found = result("check", tree, "--workers", "1")
    assert (status, [bad["path"] for bad in found["unreadable"]]) == (1, [f"{tree}/b/2.png"])
    assert main(["index", url, "-o", tree]) == 2
    assert "exists and is no index" in capsys.readouterr().err
