"""The one record that goes down the chain for each batch."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hvd_data.order.keys import Keys, Purpose, derive, sample_keys
from hvd_data.order.plan import Step
from hvd_data.pipeline.blame import SampleError
from hvd_data.pipeline.pinning import pinned
from hvd_data.storage.held import Fetched


@dataclass(eq=False)
class Batch:
    """One step of one rank. Each stage fills in its part. It pickles, so it can go anywhere."""

    # From the plan: the samples, the position after them, and what decides their random draws.
    step: Step
    seed: int
    epoch: int
    collate_key: int
    # From fetching, unless the samples are plain local files or none of this package's.
    fetched: Fetched | None = None
    # From the executor. `errors` has, by slot, each sample that was replaced or left out.
    value: Any = None
    errors: dict[int, list[SampleError]] = field(default_factory=dict)
    is_empty: bool = False  # all were left out
    is_served: bool = False  # another host computed it

    @property
    def size(self) -> int:
        return len(self.step.indices)

    @cached_property
    def keys(self) -> Keys:
        """Of each sample's draws."""
        return sample_keys(self.seed, self.epoch, self.step.positions, self.step.indices)

    def pin_memory(self) -> "Batch":
        """torch's `DataLoader` calls this too, in its own thread."""
        self.value = pinned(self.value)
        return self


Batches = Generator[Batch, None, None]


def planned(steps: Iterator[Step], seed: int, epoch: int, rank: int) -> Batches:
    """The first stage."""
    for step in steps:
        yield Batch(step, seed, epoch, derive(Purpose.COLLATE, seed, epoch, step.number, rank))
