"""ImageFolder and PairedFolder from every place, against the same tree in a folder."""

import os
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from torchvision import transforms as T

from hvd_data import ImageFolder, ImageList, ImageTable, Loader, PairedFolder
from hvd_data.cli.main import main
from hvd_data.recipes.paws.datasets import open_dataset
from hvd_data.storage.errors import StaleIndex, StorageError
from tests.datasets.making import pixels_of, touch, write_images
from tests.native.support import settle
from tests.storage.making import run, write_tar

NAMES = ["a/1.png", "a/bare", "a/x y/2.PNG", "a/x/y/3.png", "a b/é#%.png", "a.b/4.jpg", "z/5.png"]
CLUTTER = ["a/.hidden.png", "a/notes.txt", "a/README", "__MACOSX/a/._1.png", "a/.git/6.png"]
CROP = T.Compose([T.RandomCrop(8), T.PILToTensor()])


@pytest.fixture
def data(tmp_path):
    touch(write_images(tmp_path / "data/train", NAMES), CLUTTER)
    Image.fromarray(pixels_of("z")).save(tmp_path / "data/train/z/for pillow.webp")
    write_images(tmp_path / "data/val", ["a/1.png"])
    return tmp_path / "data"


def facts(dataset):
    """All that must not depend on the place."""
    batches = []
    for fast in (True, False):
        loader = Loader(dataset, 3, fast=fast, num_workers=0, seed=0)
        batches += [[part.tolist() for part in batch] for batch in loader]
    paths = [os.path.relpath(path, dataset.root) for path, _ in dataset.samples]
    by_path = np.asarray(dataset.loader(dataset.samples[1][0])).tolist()
    return dataset.classes, list(dataset.targets), paths, loader.state_dict(), batches, by_path


def indexed(place, out):
    assert main(["index", str(place), "-o", str(out)]) == 0
    return out


def archives(data):
    run(data, "zip", "-r0", "../stored.zip", ".")
    run(data, "zip", "-r", "../deflated.zip", ".")
    run(data, "tar", "-cf", "../plain.tar", ".")
    for name in os.listdir(data / "train"):
        run(data / "train" / name, "tar", "-cf", data.parent / f"{name}.tar", ".")
    run(data.parent, "tar", "-cf", "nested.tar", *(f"{n}.tar" for n in os.listdir(data / "train")))
    inner = {
        "stored.zip": "/train",
        "deflated.zip": "/train/",
        "plain.tar": "/train",
        "nested.tar": "",
    }
    return [(data.parent / name, folder) for name, folder in inner.items()]


def test_every_local_place_is_the_same_dataset(data, tmp_path):
    expected = facts(ImageFolder(data / "train", CROP))
    for path, folder in [*archives(data), (data, "/train")]:
        assert facts(ImageFolder(f"{path}{folder}", CROP, disk_cache="1MB")) == expected
        index = indexed(path, tmp_path / "index")
        assert facts(ImageFolder(f"{path}{folder}", CROP, index=index)) == expected


def test_every_remote_place_is_the_same_dataset(data, remote, tmp_path):
    expected = facts(ImageFolder(data / "train", CROP))
    for path, folder in archives(data)[1::2]:
        assert facts(ImageFolder(remote.publish(path) + folder, CROP)) == expected
    url = f"{remote.publish(data)}/train"
    assert facts(ImageFolder(url, CROP, index=indexed(data, tmp_path / "index"))) == expected
    if not url.startswith("http"):
        assert facts(ImageFolder(url, CROP)) == expected
    else:
        with pytest.raises(StorageError, match=r"lists nothing.*index="):
            ImageFolder(url)


@pytest.mark.parametrize("scene", ["", "scene/"])
def test_pairs_in_an_archive(tmp_path, scene):
    names = [f"{scene}{side}/{n}.png" for side in ("blur", "sharp") for n in range(3)]
    folder = PairedFolder(write_images(tmp_path / "pairs", names))
    run(folder.root, "zip", "-r", "../pairs.zip", ".")
    zipped = PairedFolder(tmp_path / "pairs.zip")
    assert (zipped.fingerprint, list(zipped)) == (folder.fingerprint, list(folder))


def test_a_label_table_in_every_place(data, s3, tmp_path):
    rows = ["file,label", "train/a/1,x", "train/a b/é#%,y", "val/a/1,x"]
    (data / "ids.csv").write_text("\n".join(rows))
    (data / "names.csv").write_text("file,label\ntrain/z/5.png,x\ntrain/gone.png,y\n")
    run(data, "zip", "-r", "../data.zip", ".")
    expected, url = ImageTable(data / "ids.csv"), s3.publish(data)
    for table, root in [
        (tmp_path / "data.zip/ids.csv", None),
        (f"{url}/ids.csv", None),
        (data / "ids.csv", url),
    ]:
        found = ImageTable(table, root)
        assert (found.fingerprint, list(found)) == (expected.fingerprint, list(expected))
    for root in (tmp_path / "data.zip", url):
        loader = Loader(ImageTable(data / "names.csv", root, CROP), 2, mode="val", max_errors=1)
        with pytest.warns(UserWarning, match=r"train/gone\.png"):
            assert [labels.tolist() for _, labels in loader] == [[0]]
    with pytest.raises(FileNotFoundError, match=r"label file .*absent\.csv does not exist"):
        ImageTable(f"{url}/absent.csv")
    assert main(["check", f"{tmp_path}/data.zip/ids.csv", "--workers", "1"]) == 0


def test_a_list_of_urls_or_of_paths_in_any_place(data, remote, tmp_path):
    names, url = ["a/1.png", "a/x y/2.PNG"], remote.publish(data / "train")
    run(data / "train", "zip", "-r", tmp_path / "t.zip", ".")

    def batch(*arguments, **options):
        dataset = ImageList(*arguments, transform=CROP, **options)
        return next(iter(Loader(dataset, 2, fast=True)))[0].tolist()

    expected = batch(names, root=data / "train")
    assert batch(names, root=url) == batch(names, root=tmp_path / "t.zip") == expected
    urls = [f"{url}/{name}" for name in names]
    assert batch(urls, cache="1MB", disk_cache="1MB") == expected
    remote.proxy.replies.clear()
    assert batch(urls, disk_cache="1MB") == expected
    assert len(remote.proxy.replies) == len(urls)  # to learn each one's version
    assert not any(
        size == (data / "train/a/1.png").stat().st_size for _, size in remote.proxy.replies
    )


def test_copy_data_is_the_disk_cache(data, own_cache):
    settle()
    dataset = open_dataset("imagenet", str(data), True, copy_data=True)
    assert list(dataset) == list(ImageFolder(data / "train"))
    assert len(list(own_cache.glob("bytes-v1/*/*/*"))) == len(dataset)


def test_mistaken_places_are_named(data, s3, tmp_path):
    run(tmp_path, "zip", "-r", "data.zip", "data/train")
    for place, message in [
        (tmp_path / "data.zip/train", "has no folder 'train'; at its top it has 'data'"),
        (tmp_path / "absent.zip/train", "does not exist"),
        ("s3://bucket/absent", "nothing at s3://bucket/absent"),
    ]:
        with pytest.raises(FileNotFoundError, match=message):
            ImageFolder(place)
    with pytest.raises(ValueError, match=r"give .*data\.zip/data/train"):
        ImageFolder(tmp_path / "data.zip/data")
    with pytest.raises(StorageError, match="is of a folder, and this dataset reads an archive"):
        ImageFolder(tmp_path / "data.zip", index=indexed(data, tmp_path / "index"))


def test_a_members_name_is_never_a_path(data, tmp_path, own_cache):
    png = (data / "train/a/1.png").read_bytes()
    members = [("a/1.png", png), ("../escaped.png", png), (f"{tmp_path}/rooted.png", png)]
    archive = write_tar(tmp_path / "t.tar", members)
    before = set(tmp_path.parent.rglob("*.png"))
    assert len(list(ImageFolder(archive, disk_cache="1MB"))) == 2
    assert set(tmp_path.parent.rglob("*.png")) == before


def test_a_member_that_claims_too_much_is_refused_unread(data, tmp_path):
    run(data, "zip", "../t.zip", "train/a/1.png", "-fd")
    whole = (tmp_path / "t.zip").read_bytes()
    at = whole.index(b"PK\x01\x02")
    lying = whole[: at + 10] + b"\x08" + whole[at + 11 : at + 24] + b"\0\0\0\xf0" + whole[at + 28 :]
    (tmp_path / "t.zip").write_bytes(lying)
    with pytest.raises(OSError, match=r"1\.png claims 4,026,531,840 bytes, and the limit is 1 GiB"):
        ImageFolder(tmp_path / "t.zip/train")[0]


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda root: write_images(root, ["a/x/new.png"]), "new.png is new"),
        (lambda root: write_images(root, ["new/1.png"]), "new is new"),
        (lambda root: (root / "z/5.png").unlink(), "5.png is gone"),
        (lambda root: shutil.rmtree(root / "z"), "z/5.png is gone"),
    ],
)
def test_a_folders_stale_index_is_named(data, change, sign):
    index = indexed(data / "train", data / "train/index")
    assert len(ImageFolder(data / "train", index=index)) == 8
    time.sleep(0.02)  # a tick of the file system's clock
    change(data / "train")
    with pytest.raises(StaleIndex, match=sign):
        ImageFolder(data / "train", index=index)


def test_objects_that_change_under_an_index(data, s3):
    url = s3.publish(data / "train")
    dataset = ImageFolder(url, index=indexed(url, f"{url}.index"))
    s3.replace(f"{url}/a/1.png", (data / "train/a/1.png").read_bytes()[::-1])
    with pytest.raises(StorageError, match=r"a/1\.png was replaced"):
        dataset[0]


def test_objects_that_are_added_under_an_index(data, s3):
    url = s3.publish(data / "train")
    indexed(url, f"{url}.index")
    s3.replace(f"{url}/new/1.png", b"")
    with pytest.raises(StaleIndex, match="new is new"):
        ImageFolder(url, index=f"{url}.index")


def test_a_subclass_numbers_its_classes_as_in_torchvision(data):
    class Chosen(ImageFolder):
        def find_classes(self, directory):
            return ["z", "a b"], {"z": 0, "a b": 7}

    assert list(Chosen(data / "train").targets) == [7, 0, 0]


def test_urls_that_are_signed_anew_are_the_same_data():
    def listed(signature, first=0):
        query = f"X-Amz-Signature={signature}"
        return ImageList([f"http://127.0.0.1:1/get?id={n}&{query}" for n in (first, 1)])

    assert listed("monday").fingerprint == listed("tuesday").fingerprint
    assert listed("monday").fingerprint != listed("monday", first=2).fingerprint
