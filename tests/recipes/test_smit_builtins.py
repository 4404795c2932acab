import os
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from hvd_data import Advice, get_loader
from tests.datasets.making import touch, write_images


@pytest.mark.parametrize(
    ("mode_data", "size", "folder"),
    [("faces", 256, "Faces"), ("normal", 8, "Sequences"), ("normal", 256, "Sequences_400")],
)
def test_bp4d(project, tmp_path, mode_data, size, folder):
    root = write_images(tmp_path / "data/BP4D", [f"{folder}/F 1/{n}.jpg" for n in (1, 2)])
    rows = f"Faces/F 1/1.jpg 0 1\nFaces/F 1/lost.jpg 1 1\n{root}/Faces/F 1/2.jpg 1 0\n"
    project(f"data/BP4D/{mode_data}/fold_0/val.txt", rows)
    with pytest.raises(FileNotFoundError, match=r"1 of the 3 images.*skip_missing=True"):
        get_loader(mode_data, size, 4, mode="val")
    with pytest.warns(Advice, match="1 of the 3 images") as caught:
        loader = get_loader(mode_data, size, 4, mode="val", c_dim=2, skip_missing=True)
    ((images, labels, paths),) = loader
    assert (len(caught), images.shape) == (1, (2, 3, size, size))
    torch.testing.assert_close(labels, torch.tensor([[0.0, 1], [1, 0]]))
    assert (
        list(paths) == loader.dataset.filenames == [f"{root}/{folder}/F 1/{n}.jpg" for n in (1, 2)]
    )

    _, *expected = default_collate([loader.dataset[1], loader.dataset[0]])
    columns = loader.dataset.columns(np.array([1, 0]))
    assert (columns[0].tolist(), columns[1]) == (expected[0].tolist(), expected[1])


def test_emotion_net(project, tmp_path):
    write_images(tmp_path, ["pictures/a.jpg"])
    project("lists/faces/train.txt", "a.jpg 1\n")
    options = {"root": "lists", "image_root": "pictures", "exif": False, "cache": "1MB"}
    dataset = get_loader("faces", 8, 1, "EmotionNet", **options).dataset
    assert (dataset[0][1].tolist(), dataset.files.exif, dataset.files.cache.budget) == (
        [1],
        False,
        10**6,
    )
    with pytest.raises(FileNotFoundError, match="1 of the 1 images"):
        get_loader("faces", 8, 1, "EmotionNet", root="lists")
    project("lists/faces/train.txt", "a.jpg 1\na.jpg 999\n")
    with pytest.raises(ValueError, match="line 2: the label 999"):
        get_loader("faces", 8, 1, "EmotionNet", **options)


@pytest.mark.parametrize(("mode_data", "folder"), [("faces", "faces"), ("normal", "data")])
def test_rafd(tmp_path, mode_data, folder):
    names = [
        f"{folder}/Rafd{angle}_{subject:02}_Moroccan_male_{emotion}_left.jpg"
        for angle in ("000", "045", "180")
        for subject in range(10)
        for emotion in ("angry", "surprised")
    ]
    train, test = (
        get_loader(mode_data, 8, 2, "RafD", mode, root=touch(tmp_path, names)).dataset
        for mode in ("train", "test")
    )
    assert train.filenames == [str(tmp_path / name) for name in names[20:38]]
    assert test.filenames == [str(tmp_path / name) for name in names[38:40]]
    assert np.array_equal(test.labels, np.eye(8)[[1, 7]])
    assert (test.selected_attrs[0], test.attr2idx["happy"]) == ("neutral", 5)
    with pytest.raises(ValueError, match=r"me\.jpg is not named like"):
        get_loader(mode_data, 8, 2, "RafD", root=touch(tmp_path, [f"{folder}/me.jpg"]))


@pytest.mark.parametrize(
    ("table", "splits", "separator"),
    [
        ("list_attr_celeba.txt", "train_val_test.csv", " "),
        ("list_attr_celeba.csv", "list_eval_partition.txt", ","),
    ],
)
def test_celeba_joins_its_lists_by_name(project, tmp_path, table, splits, separator):
    touch(tmp_path, [f"img_align_celeba/{n}.jpg" for n in (1, 2, 3)])
    project(table, "3\nA B\n1.jpg 1 -1\n2.jpg -1 1\n3.jpg 1 1\n".replace(" ", separator))
    project(splits, "2.jpg 2\n3.jpg 1\n1.jpg 0\n".replace(" ", separator))
    train, test = (
        get_loader("faces", 8, 1, "CelebA", mode, root=".", all_attr=1).dataset
        for mode in ("train", "test")
    )
    assert (train.labels.tolist(), test.labels.tolist()) == ([[1, 0], [1, 1]], [[0, 1]])
    assert train.attr2idx == {"A": 0, "B": 1}
    with pytest.raises(ValueError, match="'Eyeglasses'"):
        get_loader("faces", 8, 1, "CelebA", root=".")
    project(splits, "3.jpg 1\n")
    with pytest.raises(FileNotFoundError, match="2 images are in only one"):
        get_loader("faces", 8, 1, "CelebA", root=".", all_attr=1)


@pytest.mark.parametrize("ending", ["txt", "csv"])
def test_real_celeba(corpus, tmp_path, ending):
    table = shutil.copy(corpus / "labels/list_attr_celeba.txt", tmp_path)
    shutil.copy(corpus / f"labels/list_eval_partition.{ending}", tmp_path)
    touch(tmp_path, [f"img_align_celeba/{number:06}.jpg" for number in range(1, 822)])
    dataset = get_loader("faces", 8, 1, "CelebA", root=tmp_path).dataset
    # Eyeglasses, Bangs, the four hair colours, Male, Pale_Skin, Smiling and Young.
    places = [16, 6, 9, 10, 12, 18, 21, 27, 32, 40]
    assert np.array_equal(dataset.labels, np.loadtxt(table, skiprows=2, usecols=places) > 0)
    assert os.path.basename(dataset.filenames[-1]) == "000821.jpg"


def test_bp4d_paths_may_start_at_the_working_directory(project, tmp_path):
    project("data/BP4D/faces/fold_0/train.txt", "data/BP4D/Faces/1.jpg 0 1\n")
    with pytest.raises(FileNotFoundError, match="missing from data/BP4D"):
        get_loader("faces", 8, 1)
    touch(tmp_path, ["data/BP4D/Faces/1.jpg"])
    assert get_loader("faces", 8, 1).dataset.filenames == [f"{tmp_path}/data/BP4D/Faces/1.jpg"]


def test_errors_advise_no_keyword_that_get_loader_lacks(project):
    project("data/BP4D/faces/fold_0/train.txt", "1.jpg 0 x\n")
    with pytest.raises(ValueError, match=r"line 1: column 2 holds 'x'.*correct it$"):
        get_loader("faces", 8, 1)
