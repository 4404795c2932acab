import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, Subset

from tests.probes import alone

albumentations = pytest.importorskip("albumentations")
PICTURE = np.arange(10**6, dtype=np.float32).reshape(1000, 1000)


def pipeline():
    crop = albumentations.OneOf([albumentations.RandomCrop(1, 1)], p=1)
    return albumentations.Compose([crop], seed=1)


GLOBAL = pipeline()


class Crops:
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return int(self.transform(image=PICTURE)["image"].item())


class FromAGlobal(Crops):
    def __getitem__(self, index):
        return int(GLOBAL(image=PICTURE)["image"].item())


def in_a_closure():
    own = {"train": pipeline()}
    return Crops(lambda image: own["train"](image=image))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Crops(pipeline()),
        lambda: Subset(ConcatDataset([Crops(pipeline()), Crops(pipeline())]), range(4, 12)),
        lambda: FromAGlobal(None),
        in_a_closure,
    ],
)
@pytest.mark.usefixtures("forked_workers")
def test_a_pipeline_follows_the_samples_seed(make):
    def two_epochs(**options):
        return torch.cat(list(alone(make(), 2, **options).stream(8))).tolist()

    expected = two_epochs()
    assert len(set(expected)) == 16
    assert two_epochs(num_workers=2, persistent_workers=True) == expected
    assert not set(two_epochs(seed=1)) & set(expected)
