"""A plan: what one rank reads in each step of an epoch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from hvd_data.order.keys import Indices


@dataclass(frozen=True)
class Step:
    number: int
    positions: Indices  # (n,) in the global order
    indices: Indices  # (n,) in the dataset
    padding: int  # how many of the last samples are repeats
    end: int  # the cursor's position after this step; the same on all ranks
    last: bool
    spares: Indices | None = None  # the only samples that may stand in for a bad one
    keys: list[Any] | None = None  # what a sampler gave in place of indices, if not whole numbers

    def key(self, slot: int) -> Any:
        """What the dataset is asked for."""
        return self.indices.item(slot) if self.keys is None else self.keys[slot]


class Plan(Protocol):
    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        """The steps from position `start` to the end of the epoch."""

    def step_count(self, start: int) -> int:
        """How many steps `steps` gives. A TypeError where that is unknown."""

    def step_at(self, position: int) -> int:
        """How many steps lie before a position."""

    def sample_count(self) -> int:
        """This rank's samples in a whole epoch."""


def known_step_count(plan: Plan) -> int | None:
    """An epoch's steps, unless they come from a sampler without a length."""
    try:
        return plan.step_count(0)
    except TypeError:
        return None


def ceil_div(number: int, divisor: int) -> int:
    return -(-number // divisor)
