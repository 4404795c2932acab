"""Reading a batch's samples in Python, each under its seeds, and collating them."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import StackDataset, Subset, default_collate

from hvd_data.datasets.composed.walk import BAD_INDEX, innermost_datasets, shares
from hvd_data.libraries import is_unpatched
from hvd_data.order.keys import derive, generator_seeds
from hvd_data.order.substitutes import Substitutes
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.blame import SampleError, blamed
from hvd_data.pipeline.board import Board
from hvd_data.pipeline.columns import Columns, gives_columns
from hvd_data.pipeline.drawless import Drawless, stacked_rows
from hvd_data.pipeline.native_reading import NativeReading
from hvd_data.seeding import generators_kept, seed_generators, set_seeds
from hvd_data.seeding.own_generators import OwnGenerators
from hvd_data.storage.held import holding

Seeds = Sequence[int]  # a row of `generator_seeds`
Guard = Callable[[], contextlib.AbstractContextManager[None]]


@dataclass
class Reading:
    """`samples` holds the sample or its substitute, or nothing if it is left out."""

    samples: list[Any]
    errors: list[SampleError]


@dataclass(eq=False)
class Reader:
    """All that it takes to compute a batch from its record. It pickles.

    It seeds the process's generators: outside a worker, do that within `leaving_generators`.
    """

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    max_errors: int
    substitutes: Substitutes | None  # None leaves a bad sample out
    native: NativeReading | None
    board: Board = field(default_factory=Board)
    # It gets each sample as soon as that is read, and gives an equal one.
    stow: Callable[[Any], Any] | None = None
    _generators: "_Generators | None" = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_generators": None}

    def anew(self, **changes: Any) -> "Reader":
        """For another pass, or other workers, which must look at the dataset again."""
        return replace(self, _generators=None, **changes)

    def read(self, batch: Batch, while_seeding: Guard = contextlib.nullcontext) -> Batch:
        if not batch.size:
            return batch
        if self.is_batched and self.collate_fn is default_collate:
            batch.value = stacked_rows(self.dataset, batch.step)
            if batch.value is not None:
                return batch
        around = self.native.reading(self.dataset) if self.native else contextlib.nullcontext()
        with holding(batch.fetched), around:
            is_whole = self.is_batched and _reads_whole_batches(self.dataset)
            keys = batch.step.keys or batch.step.indices.tolist()
            samples = [] if is_whole else self.generators.drawless.read(keys, self.board)
            needs_seeds = len(samples) < len(keys) or self.collate_fn is not default_collate
            with while_seeding() if needs_seeds else contextlib.nullcontext():
                samples = self._read_at_once(batch) if is_whole else self._completed(batch, samples)
                if not batch.is_empty:
                    batch.value = self.collated(samples, batch.collate_key)
        batch.fetched = None
        return batch

    def collated(self, samples: Any, key: int) -> Any:
        if isinstance(samples, Columns):
            return samples.collated()
        if self.collate_fn is not default_collate:  # which draws nothing
            seed_generators(key)
            self.generators.of_collate_fn.seed(key)
        return self.collate_fn(samples if self.is_batched else samples[0])

    def read_slot(
        self, batch: Batch, slot: int, seeds: Seeds, read: Callable[[Any], Any]
    ) -> Reading:
        """The sample in that slot or else, as far as `max_errors` allows, another."""
        reading = self._attempt(batch.step.key(slot), seeds, read)
        if reading.samples or self.substitutes is None:
            return reading
        for other in itertools.islice(self._stand_ins(batch, slot), self.max_errors):
            attempt = self._attempt(other, seeds, read)
            reading = Reading(attempt.samples, reading.errors + attempt.errors)
            if reading.samples:
                return reading
        if len(reading.errors) > self.max_errors:
            return reading  # the pass counts them, and raises
        raise RuntimeError(
            f"{reading.errors[0]}. No readable sample can stand in for it: repair or remove it."
        )

    def seed(self, index: Any, seeds: Seeds) -> None:
        set_seeds(seeds)
        if self.generators.are_any:
            for own in self.generators.of_sample(index):
                own.seed(seeds[-1])

    @property
    def generators(self) -> "_Generators":
        """Each worker looks for itself, since a `worker_init_fn` may have made some."""
        if self._generators is None or self._generators.pid != os.getpid():
            self._generators = _Generators(self.dataset, self.collate_fn)
        return self._generators

    def leaving_generators(self) -> contextlib.AbstractContextManager[None]:
        own = self.generators.all()
        return _keeping(own) if own else generators_kept()

    def _completed(self, batch: Batch, samples: list[Any]) -> list[Any]:
        """The batch's samples, given its first ones."""
        if len(samples) < batch.size:
            samples += self._read_each(batch, self._sample, first=len(samples))
            self.generators.drawless.note_seeded(batch.keys, self._is_plain_python)
        batch.is_empty = not samples
        return samples

    def _is_plain_python(self) -> bool:
        """Whether nothing but `dataset[index]` and the global generators make a sample."""
        is_native = self.native is not None and self.native.has_work(self.dataset)
        return not is_native and not self.generators.are_any

    def _read_each(self, batch: Batch, read: Callable[[Any], Any], first: int = 0) -> list[Any]:
        samples: list[Any] = []
        for slot, seeds in enumerate(generator_seeds(batch.keys[first:]).tolist(), first):
            reading = self.read_slot(batch, slot, seeds, read)
            if self.generators.were_made_late():
                reading = self.read_slot(batch, slot, seeds, read)
            samples += map(self.stow, reading.samples) if self.stow else reading.samples
            if reading.errors:
                batch.errors[slot] = reading.errors
        batch.is_empty = not samples
        return samples

    def _read_at_once(self, batch: Batch) -> Any:
        def read(keys: list[Any]) -> Any:
            seed_generators(key := derive(batch.collate_key, 1))  # not the draws of collate_fn
            for own in self.generators.all():
                own.seed(key)
            with self.board.noting(keys[0]):
                if self.collate_fn is default_collate and gives_columns(self.dataset):
                    return Columns(self.dataset[keys])
                return self.dataset.__getitems__(keys)

        keys = list(batch.step.keys or batch.step.indices.tolist())
        try:
            samples = read(keys)
            return read(keys) if self.generators.were_made_late() else samples
        except Exception:
            # One by one, to learn which samples are to blame.
            keys = self._read_each(batch, partial(_key_if_readable, self.dataset))
            if not batch.errors:
                raise
        return read(keys) if keys else None

    def _stand_ins(self, batch: Batch, slot: int) -> Iterator[Any]:
        assert self.substitutes is not None
        step, key = batch.step, int(batch.keys[slot])
        if step.keys is None:
            return self.substitutes.candidates(step.key(slot), key, len(self.dataset), step.spares)
        # From the same batch, since a key may say the size of its sample.
        return map(step.key, self.substitutes.candidates(slot, key, len(step.keys), None))

    def _sample(self, index: Any) -> Any:
        return self.native.read(self.dataset, index) if self.native else self.dataset[index]

    def _attempt(self, index: Any, seeds: Seeds, read: Callable[[Any], Any]) -> Reading:
        self.seed(index, seeds)
        try:
            with self.board.noting(index):
                return Reading([read(index)], [])
        except Exception as error:
            return Reading([], [blamed(self.dataset, index, error, bool(self.max_errors))])


class _Generators:
    """A reader's. A sample seeds only its own part's, since a concatenation may have many."""

    def __init__(self, dataset: Any, collate_fn: Any) -> None:
        self._dataset, self.pid, self._has_looked_twice = dataset, os.getpid(), False
        self.of_collate_fn = OwnGenerators(collate_fn)
        self.drawless = Drawless(dataset)
        self._look()

    def all(self) -> list[OwnGenerators]:
        return list(filter(None, [*self._by_part.values(), self.of_collate_fn]))

    def of_sample(self, index: Any) -> list[OwnGenerators]:
        if len(self._by_part) > 1:
            with contextlib.suppress(*BAD_INDEX):
                (share,) = shares(self._dataset, np.array([index]))
                return [self._by_part[id(share.dataset)]]
        return list(self._by_part.values())

    def were_made_late(self) -> bool:
        """Asked after a read. A dataset may make its generator in its first."""
        if self._has_looked_twice:
            return False
        self._has_looked_twice, before = True, self._count
        self._look()
        return self._count > before

    def _look(self) -> None:
        parts = innermost_datasets(self._dataset)
        self._by_part = {id(part): OwnGenerators(part) for part in parts}
        self._count = sum(map(len, self._by_part.values()))
        self.are_any = self._count > 0


@contextlib.contextmanager
def _keeping(generators: list[OwnGenerators]) -> Iterator[None]:
    with generators_kept(), contextlib.ExitStack() as stack:
        for own in generators:
            stack.enter_context(own.kept())
        yield


def _reads_whole_batches(dataset: Any) -> bool:
    """Whether it has a `__getitems__` of its own. torch's wrappers only pass the call on."""
    if not (method := getattr(dataset, "__getitems__", None)):
        return False
    if isinstance(dataset, Subset) and is_unpatched(method):
        return _reads_whole_batches(dataset.dataset)
    if isinstance(dataset, StackDataset) and is_unpatched(method):
        parts = dataset.datasets
        return any(map(_reads_whole_batches, parts.values() if isinstance(parts, dict) else parts))
    return True


def _key_if_readable(dataset: Any, key: Any) -> Any:
    dataset.__getitems__([key])
    return key
