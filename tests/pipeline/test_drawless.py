"""Cheap samples are read without their seeds, and must come out as they would with them."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from hvd_data.pipeline import drawless
from tests.probes import alone

DRAWS = {
    # No code of the user's names these three, as when a library draws.
    "random": partial(random.uniform, 0, 1),
    "gauss": partial(np.random.normal),
    "torch": partial(torch.rand, ()),
    "initial_seed": lambda: float(torch.initial_seed()),
}


class Rarely:
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return 40

    def __getitem__(self, index):
        return float(self.draw()) if index in (21, 22, 37) else 0.0


@pytest.mark.parametrize("name", DRAWS)
def test_a_sample_that_draws_late_gets_its_own_seeds(name, monkeypatch):
    def values(cheap_seconds):
        monkeypatch.setattr(drawless, "_CHEAP_SECONDS", cheap_seconds)
        return torch.cat(list(alone(Rarely(DRAWS[name]), 4, mode="val"))).tolist()

    seeded = values(0)
    assert len(set(seeded)) == 4
    assert values(100) == seeded


def test_a_dataset_whose_code_may_draw_is_read_once(monkeypatch):
    reads = []

    class Counted(Rarely):
        def __getitem__(self, index):
            reads.append(index)
            return random.random() if index == 21 else 0.0

    monkeypatch.setattr(drawless, "_CHEAP_SECONDS", 100)
    list(alone(Counted(None), 4, mode="val"))
    assert reads == list(range(40))


def test_a_bad_sample_is_still_named(monkeypatch):
    monkeypatch.setattr(drawless, "_CHEAP_SECONDS", 100)
    with pytest.raises(ZeroDivisionError) as caught:
        list(alone(Rarely(lambda: 1 / 0), 4, mode="val"))
    assert "21" in caught.exconly()


@pytest.mark.parametrize("order", [[3, 0, 4, 1, 1], [-1, 2, 0]])
def test_tensors_are_stacked_as_torch_stacks_them(order):
    images = torch.rand(5, 3, 4, 4).to(memory_format=torch.channels_last)
    dataset = TensorDataset(images, torch.rand(2, 5).T, torch.arange(5) > 2)
    pairs = zip(
        alone(dataset, 2, sampler=order), DataLoader(dataset, 2, sampler=order), strict=True
    )
    for ours, theirs in pairs:
        assert type(ours) is type(theirs)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, check_stride=True)


@pytest.mark.parametrize("columns", [None, ["tokens"], ["tokens", "pair"]])
def test_hugging_face_rows_are_stacked_as_torch_stacks_them(columns):
    datasets = pytest.importorskip("datasets")
    rows = [
        {"tokens": [n, n + 1], "weight": n / 2, "text": f"row {n}", "pair": {"a": n, "b": [n]}}
        for n in range(7)
    ]
    dataset = datasets.Dataset.from_list(rows).shuffle(0)
    dataset.set_format("torch", columns, output_all_columns=True)
    for ours, theirs in zip(alone(dataset, 3, mode="val"), DataLoader(dataset, 3), strict=True):
        assert list(ours) == list(theirs)
        assert ours.pop("text") == theirs.pop("text")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, check_stride=True)
