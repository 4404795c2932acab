"""NumPy's, Python's and torch's own functions say what the generators' states are."""

import contextlib
import pickle
import random
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hvd_data.order.keys import generator_seeds, seeds_of
from hvd_data.seeding.snapshot import Snapshot

DRAWS = [
    random.random,
    partial(random.gauss, 0, 1),
    np.random.standard_normal,  # every other one is left over from the one before
    np.random.random,
    partial(np.random.random, 311),  # almost all the words
    partial(np.random.seed, 3),
    partial(torch.rand, ()),
    partial(torch.randn, (), dtype=torch.float64),
]
some_draws = st.lists(st.sampled_from(DRAWS), max_size=5)


def states():
    numpy = pickle.dumps(np.random.get_state(legacy=False))
    return random.getstate(), numpy, torch.get_rng_state().numpy().tobytes()


@contextlib.contextmanager
def drawing_from(source):
    before = np.random.get_bit_generator()
    np.random.set_bit_generator(source)
    try:
        yield
    finally:
        np.random.set_bit_generator(before)


@pytest.mark.parametrize("kind", [np.random.MT19937, np.random.PCG64])
@settings(derandomize=True, deadline=None)
@given(earlier=some_draws, later=some_draws)
def test_it_leaves_no_trace_sees_every_draw_and_undoes_it(kind, earlier, later):
    with drawing_from(kind(1)):
        for draw in earlier:
            draw()
        before = states()
        snapshot = Snapshot()
        assert states() == before
        for draw in later:
            draw()
        after = states()
        assert snapshot.is_current() == (after == before)
        assert states() == after
        snapshot.restore()
        assert states() == before


def test_another_bit_generator_is_undone():
    np.random.seed(5)
    with Snapshot():
        np.random.set_bit_generator(np.random.Philox(0))
    assert np.random.random() == np.random.RandomState(5).random()


@settings(derandomize=True)
@given(st.integers(0, 2**64 - 1))
def test_one_keys_seeds_are_a_row_of_all(key):
    assert seeds_of(key) == generator_seeds(np.array([key], dtype=np.uint64))[0].tolist()
