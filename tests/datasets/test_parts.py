"""The datasets of one job, and the parts of one dataset, number their classes alike."""

import numpy as np
import pytest
import torchvision
from torch.utils.data import ConcatDataset, Subset

from hvd_data import ImageFolder, ImageList, ImageTable, Loader
from hvd_data.datasets.composed.labels import stored_labels
from tests.datasets.making import touch


@pytest.fixture
def folder(tmp_path):
    def folder(names, kind=ImageFolder, **options):
        files = [f"{name}/1.png" for name in names.split()]
        return kind(touch(tmp_path / names, files), **options)

    return folder


def test_two_loaders_of_a_job_give_a_class_one_number(folder):
    train = Loader(folder("elk fox gnu"))
    with pytest.raises(ValueError, match=r"'fox' is 0 in .* but 1 in .*classes="):
        Loader(Subset(folder("fox gnu"), [0]))
    assert Loader(folder("fox gnu", classes=train.dataset.classes)).dataset.targets == [1, 2]
    assert Loader(folder("gnu hen owl")).dataset.targets == [0, 1, 2]  # another task


def test_a_dataset_that_is_gone_does_not_count(folder):
    Loader(folder("emu jay kea"))
    assert Loader(folder("jay kea")).dataset.targets == [0, 1]


@pytest.mark.parametrize("kind", [ImageFolder, torchvision.datasets.ImageFolder])
@pytest.mark.parametrize(
    ("other", "message"), [("yak", "'yak' is 1 in one and 0"), ("ox", "0 is 'ram' in one")]
)
def test_parts_are_numbered_alike(folder, kind, other, message):
    with pytest.raises(ValueError, match=f"{message}.*classes="):
        Loader(ConcatDataset([folder("ram yak", kind), folder(other, kind)]))
    shifted = folder(other, kind, target_transform=(1).__add__)
    assert (
        len(Loader(ConcatDataset([folder("ram yak", kind), shifted, folder("images", kind)]))) == 4
    )


def test_stored_labels_follow_the_labels(folder, tmp_path):
    def table(cells, **options):
        rows = (f"a.png,{cell}\n" for cell in cells)
        (touch(tmp_path, ["a.png"]) / "t.csv").write_text("".join(rows))
        return ImageTable(tmp_path / "t.csv", **options)

    names = ["a.png"] * 2
    for build in (
        lambda order: folder("a b", classes=order),
        lambda order: ImageList(names, order),
        lambda order: ImageList(names, masks=order),
        lambda order: table(order),
        lambda order: table(order, tags="|"),
        lambda order: table(f"{ord(cell)},5" for cell in order),
    ):
        first, same, other = (
            np.hstack([*map(np.ravel, stored_labels(build(list(o))))]).tolist()
            for o in ("ab", "ab", "ba")
        )
        assert first == same != other
    assert stored_labels(ImageList(names)) is None
