"""Reading samples under their seeds, and what happens when one cannot be read."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, cast

from hvd_data.datasets.composed.identity import sample_path
from hvd_data.engines.contract import Delivery, SampleError, Task
from hvd_data.engines.diagnosis import blames_the_machine, is_out_of_memory
from hvd_data.order.keys import generator_seeds
from hvd_data.order.substitutes import Substitutes
from hvd_data.seeding import seed_generators, set_seeds
from hvd_data.storage.held import holding

Fetch = Callable[[Any, int], Any]


class WholeBatchError(TypeError):
    """A fault of the dataset's class, which no sample is blamed for."""


def fetch_item(dataset: Any, index: int) -> Any:
    batched = getattr(dataset, "__getitems__", None)
    if not batched:
        return dataset[index]
    samples = batched([index])
    if isinstance(samples, list) and len(samples) <= 1:
        return samples[0]
    finding = (
        f"{type(dataset).__name__}.__getitems__ returned a {type(samples).__name__} that is not a "
        "list of one sample for each index. A Loader reads one sample at a time, under that "
        "sample's seed, and hands collate_fn a list of them. Return such a list, or set "
        "__getitems__ = None; and let collate_fn make the batch (the default does)."
    )
    if isinstance(samples, Mapping) or not isinstance(samples, Sized) or len(samples) != 1:
        raise WholeBatchError(finding)
    warnings.warn(finding, stacklevel=2)  # an array of rows is as good as a list
    return next(iter(cast(Any, samples)))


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
        with holding(task.fetched):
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
            message = f"{type(error).__name__}: {error}".removesuffix(": ")
            if is_out_of_memory(error):
                raise _out_of_memory(self.dataset, index, error, message) from error
            if blames_the_machine(error) or isinstance(error, WholeBatchError):
                raise
            bad = SampleError(index, sample_path(self.dataset, index), message)
            if self.max_errors:
                return Reading([], [bad])
            advice = f"{bad}. Repair or remove it, or pass max_errors= to tolerate a few."
            raise _of_same_type(error, advice) from error


def _out_of_memory(dataset: Any, index: int, error: Exception, message: str) -> Exception:
    advice = (
        f"Memory ran out while {sample_name(dataset, index)} was read ({message}). If it is huge, "
        "or so thin that resizing makes it huge, shrink or remove it. Otherwise lower num_workers, "
        "prefetch_factor or the dataset's cache=."
    )
    return MemoryError(advice) if isinstance(error, MemoryError) else _of_same_type(error, advice)


def sample_name(dataset: Any, index: int) -> str:
    path = sample_path(dataset, index)
    return f"sample {index}" + ("" if path is None else f" ({path})")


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
