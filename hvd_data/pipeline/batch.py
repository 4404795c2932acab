"""The one record that goes down the chain for each batch."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

from hvd_data.order.keys import Keys, Purpose, derive, sample_keys
from hvd_data.order.plan import Step
from hvd_data.pipeline.blame import SampleError
from hvd_data.pipeline.pinning import pinned
from hvd_data.storage.held import Fetched


@dataclass(eq=False)
class Batch:
    """One step of one rank. Each stage fills in its part. It pickles, so it can go anywhere."""

    # From the plan: the samples, the position after them, and the keys of their random draws.
    step: Step
    keys: Keys
    collate_key: int
    # From fetching, unless the samples are plain local files or none of this package's.
    fetched: Fetched | None = None
    # From the executor. `errors` has, by slot, each sample that was replaced or left out.
    value: Any = None
    errors: dict[int, list[SampleError]] = field(default_factory=dict)
    is_empty: bool = False  # all were left out
    is_served: bool = False  # another host computed it

    def pin_memory(self) -> "Batch":
        """torch's `DataLoader` calls this too, in its own thread."""
        self.value = pinned(self.value)
        return self


Batches = Generator[Batch, None, None]


def planned(steps: Iterator[Step], seed: int, epoch: int, rank: int) -> Batches:
    """The first stage."""
    for step in steps:
        keys = sample_keys(seed, epoch, step.positions, step.indices)
        yield Batch(step, keys, derive(Purpose.COLLATE, seed, epoch, step.number, rank))
