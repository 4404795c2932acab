"""Seeding the three global generators, and giving them back as they were."""

import pickle
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from hvd_data.order.keys import generator_seeds


def set_seeds(seeds: Sequence[int]) -> None:
    """Apply one row of `generator_seeds`."""
    random.seed(seeds[0])
    np.random.seed(seeds[1])
    # torch.manual_seed would reseed the accelerators too, and takes a hundred times as long.
    torch.default_generator.manual_seed(seeds[2])


def seed_generators(key: int) -> None:
    set_seeds(generator_seeds(np.array([key], dtype=np.uint64))[0].tolist())


def generator_states() -> Any:
    return random.getstate(), np.random.get_state(legacy=False), torch.default_generator.get_state()


def first_draws(seeds: Sequence[int]) -> tuple[float, ...]:
    """What `next_draws` gives right after `set_seeds(seeds)`: a quick test for any draw."""
    own = torch.Generator().manual_seed(seeds[2])
    by_torch = torch.rand((), generator=own, dtype=torch.float64, device="cpu").item()
    return random.Random(seeds[0]).random(), np.random.RandomState(seeds[1]).random(), by_torch


def next_draws() -> tuple[float, ...]:
    by_torch = torch.rand((), dtype=torch.float64, device="cpu").item()
    return random.random(), np.random.random(), by_torch


def set_generator_states(states: Any) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.default_generator.set_state(states[2])


def as_plain_values(states: Any) -> list[Any]:
    """`generator_states` in a form that any checkpoint can hold."""
    (version, words, gauss), numpy, own = states
    inner = {name: np.asarray(value).tolist() for name, value in numpy["state"].items()}
    return [[version, list(words), gauss], {**numpy, "state": inner}, own.tolist()]


def from_plain_values(values: list[Any]) -> Any:
    (version, words, gauss), numpy, own = values
    return (version, tuple(words), gauss), numpy, torch.tensor(own, dtype=torch.uint8, device="cpu")


def are_equal(first: Any, second: Any) -> bool:
    """Of two results of `generator_states`."""
    is_same = first[0] == second[0] and pickle.dumps(first[1]) == pickle.dumps(second[1])
    return is_same and torch.equal(first[2], second[2])


@contextmanager
def generators_kept() -> Iterator[None]:
    """Restore the global generators on exit. Costs 0.1 ms: use it per batch, not per sample."""
    states = generator_states()
    try:
        yield
    finally:
        set_generator_states(states)
