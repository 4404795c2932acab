"""The contract between a pass, which decides what to read, and an engine, which reads it."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Protocol

import torch

from hvd_data.order.keys import Indices, Keys
from hvd_data.storage.held import Fetched


@dataclass(frozen=True)
class Task:
    """One step of one rank."""

    indices: Indices
    keys: Keys
    collate_key: int
    spares: Indices | None = None  # the only samples that may stand in for a bad one
    fetched: Fetched | None = None  # the samples' bytes, which go to a worker with it


@dataclass(frozen=True)
class SampleError:
    """An unreadable sample, as `Loader.errors` lists it."""

    index: int
    path: str | None
    message: str

    def __str__(self) -> str:
        where = "" if self.path is None or self.path in self.message else f" ({self.path})"
        return f"Sample {self.index}{where} could not be read: {self.message}"


@dataclass
class Delivery:
    """A task's batch. `errors` holds, by slot, each sample that was replaced or left out."""

    batch: Any
    errors: dict[int, list[SampleError]] = field(default_factory=dict)


Deliveries = Generator[Delivery, None, None]


@dataclass(frozen=True)
class Finishing:
    """What is done to each collated batch, in this order."""

    device: torch.device | None = None
    channels_last: bool = False
    batch_transform: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class ReadOptions:
    """A loader's settings, as they stand when a pass begins."""

    num_workers: int
    collate_fn: Callable[[list[Any]], Any]
    pin_memory: bool
    pin_memory_device: str
    timeout: float
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: Any
    prefetch_factor: int | None
    persistent_workers: bool
    finishing: Finishing = Finishing()


DATALOADER_OPTIONS = tuple(one.name for one in fields(ReadOptions) if one.name != "finishing")


class Engine(Protocol):
    def run(
        self, tasks: Iterator[Task], upcoming: Iterator[Task]
    ) -> Generator[Delivery, None, None]:
        """Yield one delivery per task, in order. Closing the generator abandons the rest.

        Several runs may be open at once. `upcoming` is a guess at the next run's tasks, on which
        an engine may start early.
        """
