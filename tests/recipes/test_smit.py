import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from hvd_data import World, get_loader
from tests.datasets.making import noise, write_images
from tests.recipes.resuming import assert_resumes

USERS_MODULE = """
import random

class Mine(list):
    def __init__(self, *args, **kwargs):
        super().__init__(random.sample(range(10), 10))
        self.args, self.kwargs = args, kwargs

    def shuffle(self, seed):
        self[:] = [seed] * 10

RafD = CelebA = Mine
"""


def flat(loader):
    return torch.cat(list(loader)).tolist()


@pytest.mark.parametrize("name", ["Mine", "RafD"])
@pytest.mark.parametrize("mode", ["train", "test"])
@pytest.mark.parametrize("mode_data", ["faces", "normal"])
def test_every_branch_of_the_transform(project, name, mode, mode_data):
    project(f"datasets/{name}.py", USERS_MODULE)
    transform = get_loader(mode_data, 20, 2, name, mode).dataset.args[2]
    source = Image.fromarray(noise(0, (37, 29)))
    for seed in range(6):
        torch.manual_seed(seed)
        if mode == "train" and mode_data != "faces":
            crop = transforms.RandomResizedCrop(20, scale=(0.7, 1.0), ratio=(0.8, 1.2))
            image = crop(source.resize((22, 22), Image.Resampling.LANCZOS))
        else:
            image = source.resize((20, 20), Image.Resampling.LANCZOS)
        expected = torch.tensor(np.array(image)).permute(2, 0, 1) / 127.5 - 1
        if mode == "train" and name != "RafD" and torch.rand(1) < 0.5:
            expected = expected.flip(2)
        torch.manual_seed(seed)
        torch.testing.assert_close(transform(source), expected)


def test_a_users_dataset_is_built_alike_on_all_ranks_and_sharded_in_training_only(project):
    project("datasets/Mine.py", USERS_MODULE)

    def build(rank, mode):
        random.seed(rank)
        options = {"world": World(rank, 2)}
        loader = get_loader("faces", 8, 3, "Mine", mode, HOROVOD=True, x=1, loader_options=options)
        assert random.random() == random.Random(rank).random()
        return loader

    first, second, evaluation = build(0, "train"), build(1, "train"), build(1, "my sampling")
    assert first.dataset.args[:2] + first.dataset.args[3:] == (8, "faces", "train")
    assert first.dataset.kwargs == {"shuffling": True, "verbose": True, "x": 1}
    assert second.dataset.kwargs == {"shuffling": True, "verbose": False, "x": 1}
    assert evaluation.dataset.kwargs == {"shuffling": False, "verbose": False, "x": 1}
    assert sorted(flat(first) + flat(second)) == list(range(10))
    assert flat(first) != flat(first)
    assert flat(evaluation) == list(evaluation.dataset)


def test_workers_see_what_shuffle_did(project):
    project("datasets/CelebA.py", USERS_MODULE)
    loader = get_loader("faces", 8, 5, "CelebA", num_workers=1)
    for epoch in (7, 8):
        loader.dataset.shuffle(epoch)
        assert flat(loader) == [epoch] * 10
    with pytest.raises(ValueError, match="persistent_workers"):
        get_loader("faces", 8, 5, type(loader.dataset), loader_options={"persistent_workers": True})


def test_an_import_error_inside_the_module_is_shown_as_it_is(project):
    project("datasets/RafD.py", "import datasets.absent_helper")
    with pytest.raises(ModuleNotFoundError, match="absent_helper"):
        get_loader("faces", 8, 2, "RafD")


def test_an_installed_package_that_shadows_the_folder_is_named(project, monkeypatch, tmp_path):
    project("datasets/RafD.py", USERS_MODULE, package=False)
    project("site/datasets/__init__.py", "raise SystemExit('it is never imported')")
    monkeypatch.syspath_prepend(tmp_path / "site")
    with pytest.raises(ImportError, match=r"site/datasets/__init__\.py shadows.*Hugging Face"):
        get_loader("faces", 8, 2, "RafD")


def test_builtin_passes_over_the_projects_own_module(project, tmp_path):
    project("datasets/RafD.py", USERS_MODULE)
    names = [f"data/RafD/faces/Rafd090_{n}_Kid_male_sad_left.jpg" for n in range(10)]
    write_images(tmp_path, names)
    assert get_loader("faces", 8, 2, "RafD", builtin=False).dataset.kwargs.keys() == {
        "shuffling",
        "verbose",
    }
    assert get_loader("faces", 8, 2, "RafD", builtin=True).dataset.labels.shape == (9, 8)
    with pytest.raises(ValueError, match=r"builtin=True.*'Mine'.*CelebA"):
        get_loader("faces", 8, 2, "Mine", builtin=True)


def test_mistakes_are_named(project):
    project("datasets/Other.py")
    project("datasets/RafD/README")
    with pytest.raises(ImportError, match="defines no Other"):
        get_loader("faces", 8, 2, "Other")
    with pytest.raises(ValueError, match=r"'celeba' is not.*CelebA"):
        get_loader("faces", 8, 2, "celeba")
    with pytest.raises(FileNotFoundError, match="data/RafD"):
        get_loader("faces", 8, 2, "RafD")
    with pytest.raises(ValueError, match="image_size=0"):
        get_loader("faces", 0, 2, "RafD")


def test_a_folder_of_classes_or_of_splits(tmp_path):
    write_images(tmp_path, ["train/bus/1.png", "train/bus/2.png", "train/train/1.png"])
    write_images(tmp_path, ["test/train/1.png"])
    images, labels = next(iter(get_loader("normal", 8, 4, tmp_path / "train", "test")))
    assert (images.shape, labels.tolist()) == ((3, 3, 8, 8), [0, 0, 1])
    split = get_loader("normal", 8, 4, str(tmp_path), "test", exif=False, cache="1MB").dataset
    split.shuffle(0)
    assert (split.targets, split.files.exif, split.files.cache.budget) == ([1], False, 10**6)
    with pytest.raises(FileNotFoundError, match="splits test, train"):
        get_loader("normal", 8, 4, tmp_path, "val")
    assert_resumes(lambda: get_loader("normal", 8, 1, tmp_path))


@pytest.mark.parametrize(("train", "val"), [("Train", "valid"), ("train2017", "Validation")])
def test_splits_are_known_by_their_usual_names(tmp_path, train, val):
    write_images(tmp_path, [f"{train}/a/1.png", f"{train}/b/1.png", f"{val}/b/1.png"])
    assert get_loader("normal", 8, 1, tmp_path).dataset.classes == ["a", "b"]
    assert get_loader("normal", 8, 1, tmp_path, "val").dataset.targets == [1]


def test_splits_without_classes_are_not_trained_on_as_classes(tmp_path):
    write_images(tmp_path, ["train/1.png", "test/1.png"])
    with pytest.raises(FileNotFoundError, match="train holds 1 images but no class folders"):
        get_loader("normal", 8, 1, tmp_path)
