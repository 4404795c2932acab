"""Loaders that were given no seed."""

import itertools
import pickle

import pytest
from PIL import Image
from torch.utils.data import DistributedSampler, RandomSampler, Subset

from hvd_data import ImageFolder, Loader, World
from hvd_data.loader import seeds
from tests.loader.loop_shapes import bar
from tests.probes import Draws, alone, indices


def unseeded(length=12, batch_size=3, **options):
    return alone(Draws(length), batch_size, seed=None, **options)


def rows(loader):
    return [batch.tolist() for batch in loader]


def test_a_loader_built_in_each_epoch_takes_the_next_seed():
    for seed in range(3):
        loader = unseeded(batch_size=2 + seed)
        assert loader.seed == loader.state_dict()["seed"] == seed
        assert rows(loader) == rows(alone(Draws(12), 2 + seed, seed=seed))
        assert loader.seed == loader.state_dict()["seed"] == seed


def test_so_does_one_over_a_folder_that_is_listed_anew(tmp_path):
    (tmp_path / "class").mkdir()
    for name in "ab":
        Image.new("RGB", (2, 2)).save(tmp_path / "class" / f"{name}.png")
    for seed in range(3):
        loader = Loader(ImageFolder(tmp_path), num_workers=0, collate_fn=len)
        assert (list(loader), loader.seed) == ([1, 1], seed)


def test_and_one_whose_epochs_are_always_cut_short():
    beginnings = {tuple(indices(itertools.islice(unseeded(), 2))) for _ in range(12)}
    assert len(beginnings) == 4


def test_a_seed_that_was_given_is_not_used_again():
    for seed in (0, 1, 3):
        list(alone(Draws(12), 3, seed=seed))
    taken = []
    for _ in range(2):
        list(loader := unseeded())
        taken.append(loader.seed)
    assert taken == [2, 4]


def test_loaders_that_say_what_they_mean_or_repeat_nothing_keep_seed_0():
    next(iter(unseeded())), list(unseeded(mode="val"))
    first = unseeded()
    assert rows(first) == rows(alone(Draws(12), 3))
    told = unseeded()
    next(iter(told))
    told.set_epoch(0)
    others = [
        unseeded(world=World()),
        unseeded(mode="val", shuffle=True),
        unseeded(13),
        alone(Subset(Draws(20), range(12)), 3, seed=None),
    ]
    for loader in (first, told, *others):
        list(loader)
        assert loader.seed == 0


def test_a_state_brings_its_seed_and_the_run_goes_on_from_there():
    list(unseeded()), list(unseeded())
    loader = unseeded()
    list(loader.stream(2))
    state, pickled = loader.state_dict(), pickle.dumps(loader)
    expected = rows(loader), rows(unseeded())
    seeds.forget()
    resumed = unseeded()
    resumed.load_state_dict(state)
    assert (rows(resumed), rows(unseeded())) == expected
    assert rows(pickle.loads(pickled)) == expected[0]
    with pytest.raises(ValueError, match="another seed"):
        alone(Draws(12), 3, seed=0).load_state_dict(state)


def by_hand(first, second):
    others = iter(second)
    for _ in first:
        next(others)


def by_peeking(first, second):
    for _ in range(9):
        next(iter(first))
        next(iter(second))


SIDE_BY_SIDE = [
    lambda *pair: next(zip(*pair, strict=True)),
    lambda *pair: next(zip(*map(bar, pair), strict=True)),
    lambda first, second: next(zip(first, second.stream(), strict=False)),
    by_hand,
    by_peeking,
]


@pytest.mark.parametrize("loop", SIDE_BY_SIDE)
def test_equally_long_loaders_side_by_side_need_seeds(loop):
    with pytest.raises(ValueError, match=r"side by side.*different seeds"):
        loop(unseeded(), unseeded())
    for options in ({"seed": 0}, {"seed": 1}, {"seed": None, "shuffle": False}):
        loop(unseeded(), alone(Draws(12), 3, **options))
    loop(unseeded(40), unseeded(90))


@pytest.mark.parametrize(
    "make",
    [
        lambda number: unseeded(5000 + number, 8),
        lambda number: unseeded(12, 3 + number),
        lambda number: unseeded(sampler=RandomSampler(range(12))),
    ],
)
def test_so_do_others_that_would_shuffle_alike(make):
    with pytest.raises(ValueError, match="side by side"):
        next(zip(make(0), make(1), strict=False))


def test_ranks_and_samplers_with_their_own_seed_do_not():
    ranks = [unseeded(world=World(rank, 2)) for rank in range(2)]
    samplers = [unseeded(sampler=DistributedSampler(range(12), 1, 0)) for _ in range(2)]
    assert [len(list(zip(*pair, strict=True))) for pair in (ranks, samplers)] == [2, 4]
    peeked = iter(unseeded(9))
    next(peeked)
    assert len(list(unseeded(9))) == 3
