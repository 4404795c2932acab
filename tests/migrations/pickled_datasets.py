"""Datasets of each kind, and the fixtures that hold them as a release pickled them.

`python tests/migrations/pickled_datasets.py FILE.zip` writes the fixture of the version that it
imports. A fixture has the data, each dataset's pickle, and what each dataset gave.
"""

import contextlib
import io
import json
import os
import pickle
import random
import runpy
import shutil
import sys
import tarfile
import tempfile
import zipfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset

import hvd_data

# Paths are replaced inside the pickles, so each root and each port must be equally long.
ROOT, WEB = b"/tmp/root-is-here", b"127.0.0.1:00000"
PHOTOS = [f"photos/{('cat', 'dog')[number % 2]}/{number}.png" for number in range(4)]


def short_root():
    return tempfile.TemporaryDirectory(prefix="hvd-", dir="/tmp")


def write_data(root):
    import pyarrow
    import pyarrow.parquet

    for number, photo in enumerate(PHOTOS):
        picture = Image.new("RGB", (16, 12), (40 * number, 9, 0))
        for name in (
            photo,
            f"GOPRO_Large/train/scene/blur_gamma/{number}.png",
            f"GOPRO_Large/train/scene/sharp/{number}.png",
            f"data/Rafd090_0{number}_Caucasian_male_{('sad', 'happy')[number % 2]}_left.png",
        ):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            picture.save(root / name)
        Image.new("L", picture.size, number).save(root / f"mask{number}.png")
        Image.new("I;16", picture.size, 300 + number).save(root / f"deep{number}.png")
    for name, cells in {
        "classes": ["file,label", "cat", "dog", "cat", "eel"],
        "numbers": ["file,label", "3", "80", "3", "7"],
        "vectors": ["file,x,y", "0,1", "0.5,2", "1,3", "2,4"],
        "tags": ["file,tags", "a|b", "b", "", "a|c"],
    }.items():
        rows = map(",".join, zip(PHOTOS, cells[1:], strict=True))
        (root / f"{name}.csv").write_text("\n".join([cells[0], *rows]))
    for kind in ("zip", "tar"):
        shutil.make_archive(root / "photos", kind, root, "photos")
    encoded = [(root / photo).read_bytes() for photo in PHOTOS]
    for folder in ("tars", "parquet"):
        (root / folder).mkdir()
    for shard in range(2):
        rows = range(2 * shard, 2 * shard + 2)
        with tarfile.open(root / f"tars/{shard}.tar", "w") as archive:
            for row in rows:
                members = {"png": encoded[row], "cls": b"%d" % (row % 3), "txt": b"a" * row}
                for suffix, data in members.items():
                    header = tarfile.TarInfo(f"{row}.{suffix}")
                    header.size = len(data)
                    archive.addfile(header, io.BytesIO(data))
        columns = {"image": [encoded[row] for row in rows], "label": [row % 3 for row in rows]}
        table = pyarrow.table({**columns, "text": ["a" * row for row in rows]})
        pyarrow.parquet.write_table(table, root / f"parquet/{shard}.parquet")


def write_indexes(root):
    from hvd_data.cli.main import main

    for place in ("photos", "photos.tar", "tars"):
        main(["index", str(root / place), "-o", str(root / f"{place}.index")])


class Weighted(hvd_data.ImageFolder):
    """A user's subclass."""

    def __init__(self, root):
        super().__init__(root, target_transform=str)
        self.weights, self._scale, self.itself = np.arange(len(self)), 2, self
        self.all_targets, self.all_samples = self.targets, self.samples

    def __getitem__(self, index):
        assert self.all_samples[index][1] == self.all_targets[index]
        return *super().__getitem__(index), self.itself.weights[index] * self._scale


def changed(dataset, **attributes):
    for name, value in attributes.items():
        setattr(dataset, name, value)
    return dataset


def edited_vectors(root):
    table = hvd_data.ImageTable(root / "vectors.csv")
    table.labels[0] = 7
    return table


def deblur(root):
    args = Namespace(do_train=True, data_train="GOPRO_Large", data_root=str(root), batch_size=2)
    vars(args).update(patch_size=8, augment=True, gaussian_pyramid=True, n_scales=2)
    return hvd_data.Data(args, builtin=True, num_workers=0).get_loader()["train"].dataset


def paws(root):
    loaders = hvd_data.recipes.semi_supervised_loaders(
        hvd_data.ImageFolder(root / "photos"), 2, 1, labelled=1.0, classes_per_batch=2
    )
    return loaders[0].dataset


def builders(root, web):
    """Those that the imported version has."""
    photos, folder, table = root / "photos", hvd_data.ImageFolder, hvd_data.ImageTable
    scenes = root / "GOPRO_Large"
    found = {
        "folder": lambda: folder(photos),
        "cache": lambda: folder(photos, cache="1MB", exif=False, classes=["dog", "eel", "cat"]),
        "changed": lambda: changed(folder(photos), classes=["x", "y"], transform=np.array, note=5),
        "subclass": lambda: Weighted(photos),
        "joined": lambda: ConcatDataset([Subset(folder(photos), [3, 0]), folder(photos)]),
        "classes": lambda: table(root / "classes.csv"),
        "numbers": lambda: table(root / "numbers.csv"),
        "vectors": lambda: edited_vectors(root),
        "pairs": lambda: hvd_data.PairedFolder(scenes, "blur_gamma", cache="1MB"),
        "SMIT's folder": lambda: hvd_data.get_loader("normal", 16, 2, photos).dataset,
        "SMIT's RafD": lambda: hvd_data.get_loader("normal", 16, 2, "RafD", root=str(root)).dataset,
        "DeepDeblur": lambda: deblur(root),
        "PAWS": lambda: paws(root),
    }
    if hvd_data.__version__ < "0.2":
        return found
    listed, shards = hvd_data.ImageList, hvd_data.ImageShards
    masks, deep = ([f"{name}{number}.png" for number in range(4)] for name in ("mask", "deep"))
    encoded = [(root / photo).read_bytes() for photo in PHOTOS]
    fields = [["a", "", "é", "d"], [0.5, 1.0, 2.0, 3.0], torch.eye(4), [{"k": 1}] * 4]
    return found | {
        "reduced": lambda: folder(photos, reduce_to=3),
        "zip": lambda: folder(root / "photos.zip/photos", cache="1MB"),
        "tar": lambda: folder(root / "photos.tar/photos", index=root / "photos.tar.index"),
        "index": lambda: folder(photos, index=root / "photos.index", disk_cache="1MB"),
        "web folder": lambda: folder(f"{web}/photos", index=f"{web}/photos.index"),
        "web zip": lambda: folder(
            f"{web}/photos.zip/photos", disk_cache="1MB", storage_options={"headers": {"A": "b"}}
        ),
        "tags": lambda: table(root / "tags.csv", tags="|"),
        "table of a zip": lambda: table(root / "classes.csv", root / "photos.zip"),
        "list": lambda: listed(PHOTOS, [5, 9, 5, 1], None, str, root=root, fields=fields),
        "list of URLs": lambda: listed([f"{web}/{photo}" for photo in PHOTOS]),
        "list of bytes": lambda: listed(encoded, np.arange(4, dtype="i2"), cache="1MB"),
        "array": lambda: listed(np.arange(96, dtype="u1").reshape(4, 2, 4, 3), list("abab")),
        "masks": lambda: listed(PHOTOS, masks=masks, root=root, fields=[range(4)], cache="1MB"),
        "deep masks": lambda: listed(encoded, masks=deep, root=root, reduce_to=3),
        "tar shards": lambda: shards(root / "tars", fields=["cls", "txt"], cache="1MB"),
        "web shards": lambda: shards(f"{web}/tars", index=f"{web}/tars.index", disk_cache="1MB"),
        "Parquet shards": lambda: shards(root / "parquet/*", fields=["label", "text"]),
        "split": lambda: hvd_data.split(folder(photos), [3, 1], [np.array, None])[0],
    }


def described(value):
    """As JSON has it."""
    if isinstance(value, Image.Image | np.ndarray | np.generic | torch.Tensor):
        array = np.asarray(value)
        return [str(array.dtype), list(array.shape), round(float(array.mean()), 3)]
    if isinstance(value, list | tuple):
        return [described(part) for part in value]
    return os.path.basename(value) if isinstance(value, str) else value


def facts(dataset):
    samples = []
    for index in range(len(dataset)):
        torch.manual_seed(index), np.random.seed(index), random.seed(index)
        samples.append(described(dataset[index]))
    names = ("classes", "class_to_idx", "label_columns", "labels", "selected_attrs", "note")
    return {
        "samples": samples,
        "fingerprint": getattr(dataset, "fingerprint", None),
        **{name: described(getattr(dataset, name, None)) for name in names},
    }


def write_fixture(path):
    web_server = runpy.run_path(Path(__file__).parents[1] / "storage/servers.py")["web_server"]
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(short_root()))
        fixture = stack.enter_context(zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED))
        os.environ["HVD_DATA_CACHE_DIR"] = str(root / "cache")
        write_data(root)
        for file in sorted(filter(Path.is_file, root.rglob("*"))):
            fixture.write(file, f"data/{file.relative_to(root)}")
        if hvd_data.__version__ >= "0.2":
            write_indexes(root)
        host, expected = f"127.0.0.1:{stack.enter_context(web_server(root))}", {}
        for name, build in builders(root, f"http://{host}").items():
            expected[name] = facts(dataset := build())
            pickled = pickle.dumps(dataset, 2)  # as torch.save does
            fixture.writestr(name, pickled.replace(bytes(root), ROOT).replace(host.encode(), WEB))
        fixture.writestr("expected.json", json.dumps(expected))


if __name__ == "__main__":
    # So that the pickles name the subclass as the tests import it.
    Weighted.__module__ = "tests.migrations.pickled_datasets"
    sys.modules["tests"] = sys.modules[Weighted.__module__] = sys.modules[__name__]
    write_fixture(sys.argv[1])
