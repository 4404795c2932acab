"""The fetch stage: a record reaches the executor once its bytes are here."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hvd_data.datasets.composed.stored import parts_of
from hvd_data.datasets.composed.walk import BAD_INDEX, leaf_indices, leaves
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.runtime.deadline import Deadline
from hvd_data.storage.errors import StorageError
from hvd_data.storage.fetching.latency import Probe
from hvd_data.storage.fetching.pool import Meter
from hvd_data.storage.fetching.runs import Wants
from hvd_data.storage.fetching.stage import Stage
from hvd_data.storage.parts import Part

PartsByLeaf = dict[int, list[Part]]

_SMALL_FILE = 1 << 20


class Lookahead(NamedTuple):
    samples: int  # how many of this rank's it is worth looking ahead
    ranks: int


class Fetching:
    """For one pass. `add_threads` is the executor's own cure for files that answer slowly."""

    def __init__(
        self, dataset: Any, timeout: float, meter: Meter, add_threads: Callable[[], None] | None
    ) -> None:
        self._dataset, self._timeout, self._meter = dataset, timeout, meter
        self._staged, direct = _divided(dataset, add_threads)
        self._watched = {leaf: own for leaf, own in direct.items() if own[0].files is not None}
        self._audits = {part.audit for own in (self._staged | direct).values() for part in own}
        for audit in self._audits:
            audit.lapse()
        self.is_needed = bool(self._staged)
        meter.is_used = bool(self._staged or self._watched)

    def fetched(self, lookahead: Lookahead, batches: Iterator[Batch]) -> Batches:
        if not self._staged:
            yield from batches
        elif (first := next(batches, None)) is not None:
            parts = itertools.chain(*self._staged.values())
            shared = (part.layout().span // lookahead.ranks for part in parts if part.shares_spans)
            stage = Stage(
                itertools.chain([first], batches),
                partial(self._wants, self._staged),
                max(first.size, 1),
                max([lookahead.samples, *shared]),
                self._meter,
            )
            with contextlib.closing(stage):
                while (taken := stage.take(self._timeout)) is not None:
                    batch, fetched = taken
                    batch.fetched = fetched
                    yield batch

    def verified(self, batches: Iterator[Batch]) -> Batches:
        """After the executor, which may have read a replaced shard, or by a stale index."""
        try:
            yield from self._verified(batches)
        except StorageError:
            for audit in self._audits:  # another thread met its verdict, and the script is told
                audit.check()
            raise
        for audit in self._audits:
            audit.finish()

    def _verified(self, batches: Iterator[Batch]) -> Batches:
        for batch in batches:
            for audit in self._audits:  # a worker knows only the verdict from before its start
                if batch.step.last:  # a loop that counts its steps asks for no more
                    audit.finish()
                audit.check()
            batch.fetched = None
            for part, indices in self._wants(self._watched, batch) if self._watched else ():
                assert part.files is not None
                numbers = np.unique(part.spans(indices).files).tolist()
                names = [part.files.name(number) for number in numbers[:1]]
                Deadline(self._timeout).run(partial(part.files.check, numbers), names)
            yield batch

    def _wants(self, parts: PartsByLeaf, batch: Batch) -> Wants:
        if batch.step.keys is not None:
            return []  # only the dataset knows which samples they stand for
        try:
            found = list(leaf_indices(self._dataset, batch.step.indices))
        except BAD_INDEX:
            return []  # the executor reports it
        return [
            (part, indices[(-len(part) <= indices) & (indices < len(part))] % len(part))
            for leaf, indices in found
            for part in parts.get(id(leaf), ())
        ]


def _divided(
    dataset: Any, add_threads: Callable[[], None] | None
) -> tuple[PartsByLeaf, PartsByLeaf]:
    """The parts that go through the stage, and those that are read where they are decoded."""
    staged: PartsByLeaf = {}
    direct: PartsByLeaf = {}
    for leaf in leaves(dataset):
        if parts := parts_of(leaf):
            # Fields are read on the loop's thread, which must not wait for a file.
            has_fields = getattr(leaf, "field_parts", ())
            is_direct = all(part.is_direct for part in parts) and not has_fields
            (direct if is_direct else staged)[id(leaf)] = parts
    if not direct or not (probe := Probe([parts[0] for parts in direct.values()])).is_slow:
        return staged, direct
    slow = list(itertools.chain(*direct.values()))
    # A cached picture costs less than a fetch in Python. Small ones need little memory a thread.
    are_cached = all(part.files is None and part.is_cached is not None for part in slow)
    if add_threads is not None and are_cached and probe.largest_file <= _SMALL_FILE:
        add_threads()
        return staged, direct
    return {**staged, **direct}, {}
