"""The contract between a pass, which decides what to read, and an engine, which reads it."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from hvd_data.order.keys import Indices, Keys


@dataclass(frozen=True)
class Task:
    """One step of one rank."""

    indices: Indices
    keys: Keys
    collate_key: int


@dataclass(frozen=True)
class SampleError:
    """An unreadable sample, as `Loader.errors` lists it."""

    index: int
    path: str | None
    message: str


@dataclass
class Delivery:
    """A task's batch. `errors` holds, by slot, each sample that was replaced or left out."""

    batch: Any
    errors: dict[int, list[SampleError]] = field(default_factory=dict)


class Engine(Protocol):
    def run(
        self, tasks: Iterator[Task], upcoming: Iterator[Task]
    ) -> Generator[Delivery, None, None]:
        """Yield one delivery per task, in order. Closing the generator abandons the rest.

        Several runs may be open at once. `upcoming` is a guess at the next run's tasks, on which
        an engine may start early.
        """
