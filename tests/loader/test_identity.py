import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils.data import ConcatDataset, Subset

from hvd_data import ImageFolder, ImageList
from hvd_data.recipes.paws.views import FlatViews
from hvd_data.transforms import MultiView
from tests.probes import Draws, alone


@pytest.fixture
def pictures(tmp_path):
    (tmp_path / "class").mkdir()
    for name in "abcd":
        Image.new("RGB", (2, 2)).save(tmp_path / "class" / f"{name}.png")
    return ImageFolder(tmp_path)


class Transformed:
    def __init__(self, part):
        self.part = part

    def __len__(self):
        return len(self.part)

    def __getitem__(self, index):
        return self.part[index]


WRAPPERS = {
    "alone": lambda subset: subset,
    "in a subset": lambda subset: Subset(subset, [1, 0]),
    "concatenated": lambda subset: ConcatDataset([Draws(3), subset]),
    "as views": lambda subset: FlatViews(subset, MultiView(str)),
    "in a user's class": Transformed,
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("ours", [False, True])
def test_a_state_needs_the_same_indices_now(pictures, wrap, ours):
    whole = pictures if ours else Draws(4)
    subset = Subset(whole, [0, 1])
    loader = alone(wrap(subset))
    state = loader.state_dict()
    for same in (range(2), np.arange(2, dtype=np.int32), torch.arange(2)):
        alone(wrap(Subset(whole, same))).load_state_dict(state)
    subset.indices[1] = 3
    with pytest.raises(ValueError, match=r"another dataset.*same indices"):
        loader.load_state_dict(state)
    alone(wrap(Subset(whole, [0, 3]))).load_state_dict(loader.state_dict())


def test_version_0_1_knew_less_and_its_states_load(pictures):
    # The fingerprints are those that it wrote.
    foreign = Subset(Draws(4), [3, 0, 1])
    for dataset, written in [
        (foreign, None),
        (ConcatDataset([pictures, foreign]), "fb8302356cf455fd"),
        (Subset(Subset(pictures, [3, 0, 1]), [2, 0]), "018080ca763f59e0"),
        (FlatViews(Subset(pictures, [3, 0, 1]), MultiView(str)), "feb5716943c864cc"),
    ]:
        loader = alone(dataset)
        loader.load_state_dict({**loader.state_dict(), "fingerprint": written, "position": 1})
        assert loader.step == 1


def test_a_subsets_fingerprint_is_a_stored_format():
    assert alone(Subset(Draws(4), [3, 0, 1])).state_dict()["fingerprint"] == "5a688c36cad6b3f9"


def test_vast_ranges_and_keys_are_indices_too():
    for whole, first, second in [
        (range(10**12), range(10**11), range(1, 10**11 + 1)),
        ({"a": 1, "b": 2}, ["a"], ["b"]),
    ]:
        loader = alone(Subset(whole, first))
        next(iter(loader))
        with pytest.raises(ValueError, match="another dataset"):
            alone(Subset(whole, second)).load_state_dict(loader.state_dict())


def write_pictures(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (2, 2)).save(root / name)
    return root


class Listed:
    def __init__(self, root):
        self.image_paths = sorted(root.glob("*/*"))
        self.labels = [int(path.parent.name) for path in self.image_paths]

    def __len__(self):
        return len(self.image_paths)

    def __getitem__(self, index):
        return self.labels[index]


def as_list(root):
    listed = Listed(root)
    return ImageList([path.name for path in listed.image_paths], listed.labels, root=root)


@pytest.mark.parametrize("make", [torchvision.datasets.ImageFolder, Listed, as_list])
def test_a_state_needs_the_same_files_and_labels_wherever_they_lie(tmp_path, make):
    def loader(folder, *names):
        return alone(Subset(make(write_pictures(tmp_path / folder, names)), [2, 0, 1]))

    state = loader("first", "0/a.png", "0/b.png", "1/c.png").state_dict()
    loader("moved", "0/a.png", "0/b.png", "1/c.png").load_state_dict(state)
    with pytest.raises(ValueError, match="another dataset: "):
        loader("renamed", "0/a.png", "0/b.png", "1/d.png").load_state_dict(state)
    with pytest.raises(ValueError, match="whose labels"):
        loader("relabelled", "0/a.png", "1/b.png", "1/c.png").load_state_dict(state)


def test_labels_that_training_changes_do_not_keep_a_state_from_loading(tmp_path):
    root = write_pictures(tmp_path, ["0/a.png", "1/b.png"])
    loader, resumed = alone(Listed(root)), alone(Listed(root))
    loader.dataset.labels.reverse()
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert resumed.epoch == 1
