import os
import pickle
import shutil
import subprocess
import sys
import unicodedata
from contextlib import nullcontext

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import default_collate

from hvd_data import ImageFolder
from hvd_data.datasets.scanning import MAX_DEPTH, list_images
from hvd_data.runtime import progress
from hvd_data.storage.packed import PackedStrings
from tests.datasets.making import pixels_of, touch, write_images

NAMES = st.text("aB1-_é猫", min_size=1, max_size=3).map(lambda name: name.replace("_", "_ _"))


@given(st.lists(st.lists(NAMES, min_size=2, max_size=4), min_size=1, max_size=12))
def test_a_clean_tree_is_listed_as_torchvision_lists_it(tmp_path_factory, paths):
    names = ["/".join(path) + ".JPG" for path in [*paths, ["other", "a"]]]
    root = touch(tmp_path_factory.mktemp("tree"), names)
    ours, theirs = ImageFolder(root), torchvision.datasets.ImageFolder(root)
    for name in ("classes", "class_to_idx", "samples", "targets"):
        assert getattr(ours, name) == getattr(theirs, name)


def test_items_and_columns_agree(tmp_path):
    names = ["cat/1.png", "cat/2.png", "dog/1.png"]
    dataset = ImageFolder(write_images(tmp_path, names), np.array)
    for copy in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert [label for _, label in copy] == [0, 0, 1]
        assert np.array_equal(copy[-1][0], pixels_of("dog/1.png"))
    expected = default_collate([dataset[2], dataset[0]])[1]
    torch.testing.assert_close(dataset.columns(np.array([2, 0])), [expected])
    assert torch.tensor(dataset.targets).tolist() == np.asarray(dataset.targets).tolist()
    shifted = ImageFolder(tmp_path, target_transform=lambda label: label + 5)
    assert (shifted[2][1], shifted.columns(np.array([2]))) == (6, None)


def test_litter_is_neither_class_nor_sample(tmp_path):
    litter = [".ipynb_checkpoints/a.png", "__MACOSX/cat/._a.png", ".DS_Store", "README.md"]
    litter += [f"cat/{name}" for name in (*litter, "._a.png", "Thumbs.db", "README", "a.png.bak")]
    dataset = ImageFolder(write_images(touch(tmp_path, litter), ["cat/a.png", "cat/bare"]))
    assert dataset.classes == ["cat"]
    assert list(dataset.files.paths) == list(list_images(tmp_path)) == ["cat/a.png", "cat/bare"]


def test_given_classes_fix_the_numbering(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café")
    touch(tmp_path, ["dog/a.png", f"{decomposed}/a.png", "empty/README"])
    dataset = ImageFolder(tmp_path, classes=["ant", "dog", "café"])
    assert (dataset.targets, dataset.classes) == ([2, 1], ["ant", "dog", "café"])
    with pytest.raises(ValueError, match="not in classes=: 'dog'"):
        ImageFolder(tmp_path, classes=["café"])
    with pytest.raises(FileNotFoundError, match="without images: 'empty'"):
        ImageFolder(tmp_path)


@pytest.mark.parametrize(
    ("root", "options", "message"),
    [
        ("absent", {}, "absent.*does not exist"),
        ("good/cat/a.png", {}, "is a file"),
        ("good/cat", {}, "1 images but no class folders"),
        ("bare", {}, "holds no images"),
        ("good", {"classes": "cat"}, "list of names"),
        ("good", {"classes": ["cat", "cat"]}, "'cat' more than once"),
        ("good", {"transform": [abs]}, "Compose"),
    ],
)
def test_mistakes_are_named(tmp_path, root, options, message):
    touch(tmp_path, ["good/cat/a.png", "bare/README"])
    with pytest.raises((OSError, TypeError, ValueError), match=message):
        ImageFolder(tmp_path / root, **options)


def test_a_broken_link_may_have_been_a_class(tmp_path):
    (touch(tmp_path, ["cat/a.png"]) / "dog").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError, match=r"dog is a link to .*unmounted"):
        ImageFolder(tmp_path)


def test_links_are_followed_even_to_one_place(tmp_path):
    touch(tmp_path, ["store/a.png", "root/c/README"])
    for link, target in [("a", "store"), ("b", "store"), ("c/x.png", "store/a.png")]:
        (tmp_path / "root" / link).symlink_to(tmp_path / target)
    assert list(ImageFolder(tmp_path / "root").files.paths) == ["a/a.png", "b/a.png", "c/x.png"]


@pytest.mark.parametrize("target", [".", "..", "again"])
def test_a_link_loop_is_named(tmp_path, target):
    touch(tmp_path, ["cat/a.png"])
    (tmp_path / "cat/again").symlink_to(target)
    with pytest.raises(ValueError, match=r"link loop at \S*cat/again,"):
        ImageFolder(tmp_path)


def test_the_depth_limit(tmp_path):
    assert len(ImageFolder(touch(tmp_path, ["d/" * MAX_DEPTH + "a.png"]))) == 1
    with pytest.raises(ValueError, match="more than 64 folders deep"):
        ImageFolder(touch(tmp_path, ["d/" * (MAX_DEPTH + 1) + "a.png"]))


def test_the_fingerprint_follows_relative_paths_and_the_dataset_survives_chdir(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(write_images(tmp_path, ["x/cat/a.png", "y/cat/a.png", "z/cat/b.png"]))
    x, y, z = map(ImageFolder, "xyz")
    assert x.fingerprint == y.fingerprint != z.fingerprint
    monkeypatch.chdir("/")
    assert x[0][0].size == (12, 10)


def test_an_ascii_locale_finds_the_same_files(tmp_path):
    touch(tmp_path, ["é/猫.png", "Z/a.png", "a/é.png"])
    (tmp_path / "t.csv").write_text("Z/a,1\na/é.png,2\né/猫,3\n", encoding="utf-8")
    script = """
from hvd_data.datasets.scanning import list_images
from hvd_data.datasets.tables.labels import TableReader
print(list_images(".").digest(), TableReader().read("t.csv").paths.digest())
"""
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    env["PYTHONPATH"] = os.pathsep.join(sys.path)
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)
    assert output.decode().split() == [list_images(tmp_path).digest()] * 2


@pytest.mark.parametrize(("quiet", "first", "shown"), [(0, True, 1), (0, False, 0), (60, True, 0)])
def test_a_slow_scan_shows_progress_on_the_first_rank(
    tmp_path, monkeypatch, capsys, quiet, first, shown
):
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet)
    monkeypatch.setattr(progress, "is_first_rank", lambda: first)
    ImageFolder(touch(tmp_path, ["cat/a.png"]))
    assert ("files so far" in capsys.readouterr().err) == shown


def test_packed_strings_across_chunks():
    names = ["é" * (number % 3) + str(number) for number in range(10_000)] + [""]
    packed = PackedStrings(names)
    assert list(packed) == names
    assert [packed[4095], packed[4096], packed[-1]] == [names[4095], names[4096], ""]
    assert PackedStrings(["ab", "c"]).digest() != PackedStrings(["a", "bc"]).digest()


def test_classes_may_be_a_mapping_in_any_order(tmp_path):
    touch(tmp_path, ["a/1.jpg", "b/1.jpg"])
    assert ImageFolder(tmp_path, classes={"a": 2, "b": 0, "c": 1}).targets == [2, 0]
    for wrong in ({"a": 1, "b": 2}, {"a": 0, "b": 0}, {0: "a", 1: "b"}):
        with pytest.raises(ValueError, match="number them from 0"):
            ImageFolder(tmp_path, classes=wrong)


def test_torchvisions_idioms_work_or_name_the_cure(tmp_path):
    dataset = ImageFolder(write_images(tmp_path, ["a/1.png", "b/1.png"]))
    path, _ = dataset.imgs[1]
    assert np.array_equal(dataset.loader(path), pixels_of("b/1.png"))
    assert [7] + dataset.targets + dataset.targets == [7, 0, 1, 0, 1]  # noqa: RUF005
    assert dataset.targets + dataset.targets == dataset.targets.copy() * 2
    for name in ("samples", "imgs", "targets"):
        with pytest.raises(AttributeError, match="Subset"):
            setattr(dataset, name, [])
    with pytest.raises(TypeError, match="Subset"):
        dataset.targets[0] = 1
    with pytest.raises(AttributeError, match="in the transform"):
        dataset.loader = str


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("train/a/1.jpg val/a/1.jpg", "look like splits"),
        ("photos/all/cat/1.jpg photos/all/dog/1.jpg", r"give \S+/photos/all\."),
        ("images/1.jpg labels.csv", "'labels.csv'.*ImageTable"),
        ("images/1.jpg masks/1.png", "ImageList"),
        ("cat/1.jpg stray.png", "in no class folder: 'stray.png'"),
        ("Cat/1.jpg cat/1.jpg", "'Cat' and 'cat'"),
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_folders_that_may_be_no_classes_are_refused_until_listed(tmp_path, files, message, packed):
    root = touch(tmp_path / "root", files.split())
    root = shutil.make_archive(root, "zip", root) if packed else root
    with pytest.raises(ValueError, match=f"{message}.*classes="):
        ImageFolder(root)
    classes = sorted({name.split("/")[0] for name in files.split() if "/" in name})
    assert ImageFolder(root, classes=classes).classes == classes


@pytest.mark.parametrize(("text", "is_refused"), [("img_7.jpg\tcat", True), ("My 7 cats", False)])
def test_text_beside_a_lone_folder_counts_if_it_names_the_images(tmp_path, text, is_refused):
    (touch(tmp_path, ["images/img_7.jpg"]) / "notes.txt").write_text(text)
    with pytest.raises(ValueError, match=r"notes.txt") if is_refused else nullcontext():
        assert ImageFolder(tmp_path).targets == [0]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("val", "targets"), [("bc", None), ("ab", [0, 1]), ("xy", [0, 1])])
def test_a_split_is_numbered_as_the_training_one_beside_it(tmp_path, val, targets, packed):
    names = [*(f"seg_train/{c}/1.png" for c in "abc"), *(f"seg_val/{c}/1.png" for c in val)]
    root = touch(tmp_path / "root", [*names, "other_train/b/1.png"])
    root = shutil.make_archive(root, "zip", root) if packed else root
    with nullcontext() if targets else pytest.raises(ValueError, match=r"'b' is 0 .* 1 .*classes="):
        assert ImageFolder(f"{root}/seg_val").targets == targets
