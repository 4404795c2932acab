import random

import numpy as np
import pytest
import torch
from torch.utils.data import RandomSampler, get_worker_info

from tests.probes import Draws, alone, ranks


def rows(loader):
    return torch.cat(list(loader)).tolist()


def seed_everything(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def draw():
    return random.random(), np.random.rand(), torch.rand(1).item()


def test_only_the_seed_varies_the_data():
    seed_everything(1)
    expected = rows(alone(Draws(12), 4))
    seed_everything(2)
    assert rows(alone(Draws(12), 3, num_workers=2)) == expected
    assert rows(alone(Draws(12), 4, seed=1)) != expected


def test_no_draw_repeats_across_samples_generators_or_epochs():
    loader = alone(Draws(50), 8, shuffle=False)
    assert len({value for _ in range(2) for row in rows(loader) for value in row[1:]}) == 300


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"sampler": RandomSampler(range(8))}])
def test_the_loops_generators_are_left_alone(options):
    seed_everything(0)
    expected = [draw() for _ in range(4)]
    seed_everything(0)
    assert [draw() for _ in alone(Draws(8), 2, **options)] == expected


def collate_a_draw(samples):
    return draw()


def test_collate_fn_is_seeded_by_epoch_step_and_rank():
    def run(workers):
        loaders = ranks(2, Draws(8), 2, collate_fn=collate_a_draw, num_workers=workers)
        return [batch for loader in loaders for _ in range(2) for batch in loader]

    assert run(0) == run(2)
    assert len(set(run(0))) == 8


class Batched(Draws):
    def __getitems__(self, indices):
        return [self[index] * len(indices) for index in indices]


def test_getitems_gets_one_index_at_a_time():
    assert rows(alone(Batched(8), 4)) == rows(alone(Draws(8), 4))


class Tagged(Draws):
    def __getitem__(self, index):
        return self.tag


def tag_the_dataset(worker_id):
    dataset = get_worker_info().dataset
    assert isinstance(dataset, Tagged)
    dataset.tag = dataset.length + len(dataset) + worker_id


def test_worker_init_fn_reaches_the_users_dataset():
    loader = alone(Tagged(2), 1, num_workers=2, worker_init_fn=tag_the_dataset)
    assert rows(loader) == [4, 5]
