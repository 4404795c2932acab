import collections
import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hvd_data.order.keys import absorb, derive, generator_seeds, sample_keys
from hvd_data.order.orders import Shuffled, Weighted
from hvd_data.order.permutation import permute

keys = st.integers(0, 2**64 - 1)


def order(length, seed, epoch):
    return Shuffled(seed).at(np.arange(length), length, epoch)


def assert_uniform(counts):
    """Chi-squared, within five standard deviations."""
    counts = np.asarray(counts, dtype=float).ravel()
    statistic, freedom = ((counts - counts.mean()) ** 2 / counts.mean()).sum(), counts.size - 1
    assert statistic < freedom + 5 * math.sqrt(2 * freedom) + 5


@given(st.integers(1, 5000) | st.sampled_from([1024, 1025, 2049, 4097, 65537]), keys)
def test_every_length_is_permuted(length, key):
    assert np.array_equal(np.sort(permute(np.arange(length), length, key)), np.arange(length))


@given(st.integers(1025, 2**63 - 1), keys)
def test_a_lookup_does_not_depend_on_its_company(length, key):
    positions = np.array([*range(100), length - 1])
    found = permute(positions, length, key)
    assert len(set(found.tolist())) == 101
    assert found.min() >= 0
    assert found.max() < length
    assert np.array_equal(permute(positions[::7], length, key), found[::7])


@pytest.mark.parametrize("length", [2, 3, 4, 5])
def test_tiny_lengths_take_all_orders_equally_often(length):
    counts = collections.Counter(tuple(order(length, 0, epoch)) for epoch in range(4000))
    assert len(counts) == math.factorial(length)
    assert_uniform(list(counts.values()))


@pytest.mark.parametrize("length", [1025, 4097, 65537])
def test_orders_are_well_mixed(length):
    orders = [order(length, 0, epoch) for epoch in range(200_000 // length)]
    bins = {"bins": 16, "range": [[0, length]] * 2}
    assert_uniform(sum(np.histogram2d(np.arange(length), o, **bins)[0] for o in orders))
    for lag in (1, 2, math.isqrt(length - 1) + 1):  # the last is a column of the Feistel grid
        assert_uniform(sum(np.histogram2d(o[:-lag], o[lag:], **bins)[0] for o in orders))
        assert_uniform(np.bincount(np.concatenate([(o[lag:] - o[:-lag]) % 32 for o in orders])))


def test_the_first_sample_can_be_any():
    firsts = [Shuffled(0).at(np.array([0]), 1025, epoch)[0] for epoch in range(3000)]
    assert_uniform(np.bincount(np.array(firsts) // 41))


def test_seeds_and_epochs_give_independent_orders():
    orders = [order(5000, seed, epoch) for seed in range(4) for epoch in range(4)]
    for first, second in itertools.combinations(orders, 2):
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.06
        assert np.count_nonzero(first == second) < 10


@given(keys, st.integers(0, 2**63 - 1))
def test_the_array_hash_is_the_integer_hash(first, second):
    assert absorb(derive(first), np.array([second])).tolist() == [derive(first, second)]


def test_each_part_of_a_key_matters_and_generators_get_different_seeds():
    parts = itertools.product(range(4), repeat=4)
    found = np.concatenate(
        [sample_keys(s, e, np.array([p]), np.array([i])) for s, e, p, i in parts]
    )
    assert len(np.unique(generator_seeds(found))) == 3 * 4**4


def test_weights_draw_in_proportion():
    weights = np.array([0, 1, 0, 3, 4, 0], dtype=float)
    drawn = Weighted(weights, seed=0).at(np.arange(80_000), 6, epoch=0)
    shares = np.bincount(drawn, minlength=6) / 80_000
    assert shares[weights == 0].sum() == 0
    assert shares == pytest.approx(weights / 8, abs=0.007)
