"""A dataset's `__getattr__` may answer to any name, as UNITER's does, or pass names on."""

import pickle

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

from tests.probes import alone


class Squares:
    __getitems__ = None

    def __init__(self):
        self.inner = TensorDataset(torch.arange(12))
        self.inner.targets = [0, 1] * 6

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.inner[index][0] ** 2


class Answering(Squares):
    def __getattr__(self, name):
        return lambda *arguments: getattr(self.inner, name)(*arguments)


class Passing(Squares):
    def __getattr__(self, name):
        if name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)


WRAPPERS = {
    "bare": lambda dataset: dataset,
    "joined": lambda dataset: ConcatDataset([dataset, dataset]),
    "subset": lambda dataset: ConcatDataset([Subset(dataset, range(1, 11))]),
}


@pytest.mark.parametrize("kind", [Answering, Passing])
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("workers", [0, 1])
def test_it_gives_what_a_dataloader_gives_and_resumes(kind, wrapper, workers):
    dataset = WRAPPERS[wrapper](kind())
    first, second = (
        alone(dataset, 4, num_workers=workers, mode="train", shuffle=False) for _ in "ab"
    )
    batches = iter(first)
    begun = [next(batches), next(batches)]
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert torch.equal(torch.cat([*begun, *second]), torch.cat(list(DataLoader(dataset, 4))))
    assert "General path" in first.explain()
