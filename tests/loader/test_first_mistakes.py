"""What a newcomer is likely to get wrong, and whether the error says what to do."""

import re

import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import ToTensor

from hvd_data import ImageFolder
from tests.probes import alone


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cat").mkdir()
    for side in (200, 300):
        Image.effect_noise((side, side), 60).convert("RGB").save(tmp_path / f"cat/{side}.jpg")
    return tmp_path


@pytest.mark.parametrize("options", [{}, {"fast": False, "num_workers": 0}])
@pytest.mark.parametrize(
    ("transform", "kind", "cure"),
    [(None, TypeError, "ends in ToTensor"), (ToTensor(), RuntimeError, "resize and crop")],
)
def test_an_unfinished_transform(folder, transform, kind, cure, options):
    with pytest.raises(kind, match=cure):
        list(alone(ImageFolder(folder, transform), 2, **options))


@pytest.mark.parametrize("is_opened_first", [False, True])
@pytest.mark.parametrize("fast", [None, False])
def test_a_damaged_file_in_a_dataset_of_ones_own_is_named(folder, is_opened_first, fast):
    path = folder / "cat/300.jpg"
    path.write_bytes(path.read_bytes()[:9000])

    class Own:
        def __len__(self):
            return 1

        def __getitem__(self, index):
            with path.open("rb") as file:
                return ToTensor()(Image.open(file if is_opened_first else path).convert("RGB"))

    with pytest.raises(OSError, match=re.escape(f"Sample 0 ({path}) could not be read")):
        list(alone(Own(), num_workers=0, fast=fast))


def test_a_loader_around_a_dataloader():
    with pytest.raises(TypeError, match=r"pass its \.dataset"):
        alone(DataLoader(torch.arange(4)))


@pytest.mark.parametrize(
    ("keyword", "cure"), [("batchsize", "mean batch_size="), ("transform", "to the dataset")]
)
def test_an_unknown_keyword(keyword, cure):
    with pytest.raises(TypeError, match=f"Loader takes no {keyword}=.*{cure}"):
        alone(torch.arange(4), **{keyword: 2})
