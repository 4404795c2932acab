"""The seed of a loader that was given none.

Such a loader may be built anew in each epoch, and must not give epoch 0 again and again.
"""

import collections
from collections.abc import Hashable
from dataclasses import dataclass, field

import torch

_STARTS_OF_A_HABIT = 3  # loaders that never finish their epoch, as with a cap on its steps


@dataclass
class _Uses:
    """Of one order over the same data, in this process."""

    spent: set[int] = field(default_factory=set)
    starts: collections.Counter[int] = field(default_factory=collections.Counter)
    latest_unasked: int = -1  # so that a resumed run goes on from the seed in its state


_uses: dict[Hashable, _Uses] = {}


def seed_from(generator: torch.Generator | None, seed: int | None) -> int | None:
    """Its own seed, if it is unused. It advances as in torch, so each loader gets another."""
    if generator is None:
        return None
    if seed is not None:
        raise ValueError(f"seed={seed} and generator= exclude each other: pass only one of them")
    unused = torch.Generator(generator.device).manual_seed(generator.initial_seed())
    is_unused = generator.get_state().equal(unused.get_state())
    drawn = int(torch.randint(2**62, (), generator=generator, device=generator.device))
    return generator.initial_seed() if is_unused else drawn


def unused_seed(data: Hashable) -> int:
    uses = _uses.get(data, _Uses())
    seed = uses.latest_unasked + 1
    while seed in uses.spent:
        seed += 1
    return seed


def note_use(data: Hashable, seed: int, was_given: bool, is_finished: bool) -> None:
    """A loader has begun its first real pass, or has finished an epoch."""
    uses = _uses.setdefault(data, _Uses())
    uses.starts[seed] += not is_finished
    if is_finished or uses.starts[seed] >= _STARTS_OF_A_HABIT:
        uses.spent.add(seed)
        if not was_given:
            uses.latest_unasked = seed


def forget() -> None:
    """As in a new process."""
    _uses.clear()
