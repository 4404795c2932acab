import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hvd_data import LengthBatchSampler, Loader
from tests.probes import Draws, indices


def log_normal(count, sigma=0.8):
    return np.clip(np.random.default_rng(0).lognormal(4.5, sigma, count).astype(int), 1, 2048)


def loaders(size, lengths, budget, dataset=None, **options):
    samplers = [LengthBatchSampler(lengths, budget, num_replicas=size, rank=r) for r in range(size)]
    dataset = dataset or Draws(len(lengths))
    return [Loader(dataset, batch_sampler=one, num_workers=0, **options) for one in samplers]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=80),
    st.integers(60, 300),
    st.none() | st.integers(1, 6),
    st.integers(1, 5),
)
def test_every_size_gets_the_same_batches_within_the_budget(lengths, budget, most, size):
    def batches(rank, size):
        options = {"max_batch_size": most, "num_replicas": size, "rank": rank}
        sampler = LengthBatchSampler(lengths, budget, **options)
        found = list(sampler)
        assert len(sampler) == len(found)
        return found

    whole = batches(0, 1)
    assert sorted(itertools.chain(*whole)) == list(range(len(lengths)))
    for batch in whole:
        assert len(batch) * max(lengths[index] for index in batch) <= budget
        assert 0 < len(batch) <= (most or budget)
    steps = zip(*(batches(rank, size) for rank in range(size)), strict=True)
    shared = list(itertools.chain(*steps))
    assert shared[: len(whole)] == whole
    assert len(shared) < len(whole) + size


@pytest.mark.parametrize(("count", "sigma"), [(300, 1.0), (3000, 0.5), (50_000, 1.0)])
def test_little_is_wasted_on_padding(count, sigma):
    lengths = log_normal(count, sigma)
    padded = sum(len(batch) * lengths[batch].max() for batch in LengthBatchSampler(lengths, 8192))
    assert lengths.sum() > 0.9 * padded


@pytest.mark.parametrize("most", [None, 16])
def test_a_steps_batches_cost_about_the_same(most):
    lengths = log_normal(20_000)
    sampler = LengthBatchSampler(lengths, 4096, max_batch_size=most)
    costs = np.array([len(batch) * lengths[batch].max() for batch in sampler])
    steps = costs[: len(costs) // 4 * 4].reshape(-1, 4)
    assert steps.mean(axis=1).sum() > 0.88 * steps.max(axis=1).sum()


def test_epochs_and_seeds_make_other_batches():
    sampler, other = (LengthBatchSampler(log_normal(2000), 2048, seed=seed) for seed in (0, 1))
    first = set(map(frozenset, sampler))
    assert set(map(frozenset, pickle.loads(pickle.dumps(sampler)))) == first
    sampler.set_epoch(1)
    for again in (sampler, other):
        assert len(first & set(map(frozenset, again))) < len(first) / 4


def test_a_state_resumes_at_another_size_with_the_same_draws():
    lengths = log_normal(300)
    whole = [batch.tolist() for batch in loaders(1, lengths, 2048)[0]]
    before = loaders(2, lengths, 2048)[0]
    list(before.stream(3))
    after = loaders(3, lengths, 2048)
    for loader in after:
        loader.load_state_dict(before.state_dict())
    rest = [batch.tolist() for step in zip(*after, strict=True) for batch in step]
    assert rest[: len(whole) - 6] == whole[6:]
    with pytest.raises(ValueError, match="another order"):
        loaders(2, lengths, 4096)[0].load_state_dict(before.state_dict())


def test_the_order_is_the_one_that_stored_states_mean():
    sampler = LengthBatchSampler([3, 9, 3, 4, 10, 9, 3, 20, 4, 3], 20)
    assert list(sampler) == [[7], [4, 5], [9, 2, 6, 0], [1], [8, 3]]


@pytest.mark.filterwarnings("ignore::hvd_data.Advice")
def test_a_substitute_fits_the_budget():
    lengths = np.array([2] * 10 + [20] * 10)
    (loader,) = loaders(1, lengths, 20, Draws(20, bad=[3]), max_errors=1)
    assert all(lengths[indices([batch])].max() * len(batch) <= 20 for batch in loader)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([5, 11], r"lengths\[1\] is 11.*budget=10"),
        ([5, -1], r"lengths\[1\] is -1"),
        ([1.5], r"lengths\[0\] is 1.5"),
        ([float("nan")], "nan"),
        ([[1, 2], [3]], "one whole number"),
        ([], "one whole number"),
    ],
)
def test_bad_lengths_are_named(lengths, message):
    with pytest.raises(ValueError, match=message):
        LengthBatchSampler(lengths, 10)
