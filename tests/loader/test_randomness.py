import random
from random import uniform

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, RandomSampler, StackDataset, Subset, get_worker_info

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
        shared = torch.rand(()).item()
        return {"rows": [int(self[index][0]) for index in indices], "draw": shared}


@pytest.mark.parametrize("wrap", [lambda whole: whole, lambda whole: Subset(whole, range(8))])
def test_getitems_gets_the_whole_batch_and_a_seed_for_it(wrap):
    def run(workers):
        loader = alone(wrap(Batched(8)), 4, shuffle=False, collate_fn=dict, num_workers=workers)
        return list(loader.stream(4))

    assert run(0) == run(2)
    assert [batch["rows"] for batch in run(0)] == [[0, 1, 2, 3], [4, 5, 6, 7]] * 2
    assert len({batch["draw"] for batch in run(0)}) == 4


def test_torchs_wrappers_keep_each_samples_own_seed():
    for wrapped in (Subset(Draws(8), range(8)), StackDataset(Draws(8))):
        batches = alone(
            wrapped,
            4,
            collate_fn=lambda rows: torch.stack(
                [torch.cat([*one]) if type(one) is tuple else one for one in rows]
            ),
        )
        assert rows(batches) == rows(alone(Draws(8), 2))


@pytest.mark.filterwarnings("ignore:Sample")
def test_a_bad_sample_of_a_whole_batch_is_found():
    def batches(**options):
        return list(alone(Batched(4, bad=[2]), 4, mode="val", collate_fn=dict, **options))

    assert batches(max_errors=1)[0]["rows"] == [0, 1, 3]
    with pytest.raises(OSError, match="Sample 2 could not be read"):
        batches()


OWN_GENERATORS = {
    "python": (lambda: random.Random(1), lambda own: own.random()),
    "numpy": (np.random.default_rng, lambda own: own.random()),
    "philox": (lambda: np.random.Generator(np.random.Philox(1)), lambda own: own.random()),
    "legacy": (lambda: np.random.RandomState(1), lambda own: own.randn()),
    "torch": (torch.Generator, lambda own: torch.rand((), generator=own).item()),
}


class Noise:
    __slots__ = ("draw", "generators")

    def __init__(self, kind):
        make, self.draw = OWN_GENERATORS[kind]
        self.generators = {"first": [make()], "second": [make()]}

    def __call__(self):
        return [self.draw(own) for (own,) in self.generators.values()]


class Noisy(Draws):
    def __init__(self, kind, is_lazy):
        super().__init__(4)
        self.kind, self.noise = kind, None if is_lazy else Noise(kind)

    def __getitem__(self, index):
        self.noise = self.noise or Noise(self.kind)
        return torch.tensor(self.noise(), dtype=torch.float64)


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("kind", OWN_GENERATORS)
@pytest.mark.usefixtures("forked_workers")
def test_a_datasets_own_generators_follow_each_samples_seed(kind, is_lazy):
    def two_epochs(batch_size, **options):
        dataset = (
            ConcatDataset([Noisy(kind, False), Noisy(kind, False)])
            if not is_lazy
            else Noisy(kind, True)
        )
        loader = alone(dataset, batch_size, **options)
        return rows(loader) + rows(loader)

    expected = two_epochs(2)
    assert len({value for row in expected for value in row}) == 2 * len(expected)
    assert two_epochs(1, num_workers=2) == expected


SHARED = np.random.default_rng(0)


class FromTheScript(Draws):
    def __getitem__(self, index):
        return torch.tensor([SHARED.random(), uniform(0, 1)], dtype=torch.float64)


class FromTheModule(Draws):
    def __getitem__(self, index):
        return torch.tensor([0, random.uniform(0, 1)], dtype=torch.float64)


def test_a_generator_that_the_loop_shares_is_left_alone_and_a_global_one_is_not_seeded_twice():
    before = SHARED.bit_generator.state
    own, shared = zip(*rows(alone(FromTheScript(6), 2)), strict=True)
    assert SHARED.bit_generator.state == before
    assert len(set(own)) == 6
    assert list(shared) == [row[1] for row in rows(alone(FromTheModule(6), 2))]


@pytest.mark.usefixtures("forked_workers")
def test_so_do_a_collate_fns():
    noise = Noise("python")
    loader = alone(Draws(8), 2, collate_fn=lambda _: noise()[0], num_workers=2)
    assert len(set(loader.stream(8))) == 8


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
