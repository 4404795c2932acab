"""Seeding the three global generators, and giving them back as they were."""

import pickle
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from hvd_data.order.keys import seeds_of
from hvd_data.seeding.snapshot import Snapshot


def set_seeds(seeds: Sequence[int]) -> None:
    """Apply one row of `generator_seeds`."""
    random.seed(seeds[0])
    np.random.seed(seeds[1])
    # torch.manual_seed would reseed the accelerators too, and takes a hundred times as long.
    torch.default_generator.manual_seed(seeds[2])


def seed_generators(key: int) -> None:
    set_seeds(seeds_of(key))


def generator_states() -> Any:
    return random.getstate(), np.random.get_state(legacy=False), torch.default_generator.get_state()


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


def generators_kept() -> Snapshot:
    """`with generators_kept():` restores the global generators on exit."""
    return Snapshot()
