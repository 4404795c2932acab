"""Reading samples under their seeds, and what happens when one cannot be read."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hvd_data.datasets.identity import sample_path
from hvd_data.engines.contract import Delivery, SampleError, Task
from hvd_data.engines.diagnosis import blames_the_machine
from hvd_data.order.keys import generator_seeds
from hvd_data.order.substitutes import Substitutes
from hvd_data.samplers.seeding import seed_generators, set_seeds

Fetch = Callable[[Any, int], Any]


def fetch_item(dataset: Any, index: int) -> Any:
    batched = getattr(dataset, "__getitems__", None)
    return batched([index])[0] if batched else dataset[index]


@dataclass
class Reading:
    """`samples` holds the sample or its substitute, or nothing if it is left out."""

    samples: list[Any]
    errors: list[SampleError]


@dataclass(frozen=True, eq=False)
class SampleReader:
    """Seeds the global generators: outside a worker, use it inside `generators_kept()`."""

    dataset: Any
    max_errors: int
    substitutes: Substitutes | None  # None leaves a bad sample out
    fetch: Fetch = fetch_item

    def read_batch(self, task: Task, collate_fn: Callable[[list[Any]], Any]) -> Delivery:
        samples, errors = [], {}
        for slot, seeds in enumerate(generator_seeds(task.keys).tolist()):
            reading = self.read_slot(task, slot, seeds)
            samples += reading.samples
            if reading.errors:
                errors[slot] = reading.errors
        seed_generators(task.collate_key)
        return Delivery(collate_fn(samples) if samples else None, errors)

    def read_slot(self, task: Task, slot: int, seeds: Sequence[int]) -> Reading:
        """`seeds` is the slot's row of `generator_seeds(task.keys)`."""
        index = int(task.indices[slot])
        reading = self._attempt(index, seeds)
        if reading.samples or self.substitutes is None:
            return reading
        key = int(task.keys[slot])
        candidates = self.substitutes.candidates(index, key, len(self.dataset), task.spares)
        for candidate in itertools.islice(candidates, self.max_errors):
            attempt = self._attempt(candidate, seeds)
            reading = Reading(attempt.samples, reading.errors + attempt.errors)
            if reading.samples:
                return reading
        if len(reading.errors) > self.max_errors:
            return reading  # the pass counts them, and raises
        raise RuntimeError(
            f"{reading.errors[0]}. No readable sample can stand in for it: repair or remove it."
        )

    def _attempt(self, index: int, seeds: Sequence[int]) -> Reading:
        set_seeds(seeds)
        try:
            return Reading([self.fetch(self.dataset, index)], [])
        except Exception as error:
            if blames_the_machine(error):
                raise
            message = f"{type(error).__name__}: {error}"
            bad = SampleError(index, sample_path(self.dataset, index), message)
            if self.max_errors:
                return Reading([], [bad])
            advice = f"{bad}. Repair or remove it, or pass max_errors= to tolerate a few."
            raise _of_same_type(error, advice) from error


def _of_same_type(error: Exception, message: str) -> Exception:
    """The user's `except` clauses keep working; only a StopIteration would end the loop quietly."""
    try:
        rebuilt = type(error)(message)
        if not isinstance(error, StopIteration) and message in map(str, rebuilt.args):
            if isinstance(rebuilt, OSError) and isinstance(error, OSError):
                rebuilt.errno = error.errno
            return rebuilt
    except Exception:
        pass
    return RuntimeError(message)
