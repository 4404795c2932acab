"""The fetch stage before an engine: a task reaches it once the task's bytes are here."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hvd_data.datasets.composed.stored import leaf_indices, leaves, parts_of
from hvd_data.datasets.composed.walk import BAD_INDEX
from hvd_data.engines.contract import Deliveries, Delivery, Engine, Task
from hvd_data.engines.native import NativeEngine
from hvd_data.runtime.deadline import Deadline, TimedOut
from hvd_data.storage.fetching.latency import Probe
from hvd_data.storage.fetching.pool import Meter
from hvd_data.storage.fetching.runs import Wants
from hvd_data.storage.fetching.stage import Stage
from hvd_data.storage.parts import Part

PartsByLeaf = dict[int, list[Part]]

_SMALL_FILE = 1 << 20


@dataclass(frozen=True)
class Fetching:
    """For one pass. `span` is how many of this rank's samples are worth looking ahead."""

    dataset: Any
    span: int
    ranks: int
    timeout: float
    meter: Meter

    def before(self, engine: Engine, tasks: Iterator[Task], upcoming: Iterator[Task]) -> Deliveries:
        """The engine's run, with the stage where the dataset needs it."""
        staged, direct = _divided(self.dataset, engine)
        watched = {leaf: own for leaf, own in direct.items() if own[0].files is not None}
        if not staged and not watched:
            yield from engine.run(tasks, upcoming)
            return
        self.meter.is_used = True
        feed = _Feed(self, tasks, staged)
        # Nothing is fetched for a pass that may never come.
        deliveries = engine.run(iter(feed), iter(()) if staged else upcoming)
        try:
            # No name holds the batch here, so its memory is free as soon as the loop drops it.
            yield from map(partial(self._checked, feed, watched), deliveries)
            if feed.failure is not None:
                raise feed.failure
        finally:
            deliveries.close()
            feed.close()

    def wants(self, parts: PartsByLeaf, task: Task) -> Wants:
        try:
            found = list(leaf_indices(self.dataset, task.indices))
        except BAD_INDEX:
            return []  # the engine reports it
        return [
            (part, indices[(-len(part) <= indices) & (indices < len(part))] % len(part))
            for leaf, indices in found
            for part in parts.get(id(leaf), ())
        ]

    def _checked(self, feed: "_Feed", watched: PartsByLeaf, delivery: Delivery) -> Delivery:
        """The core reads ranges of local shards, and cannot tell if one was replaced."""
        task = feed.finished()
        for part, indices in self.wants(watched, task) if watched else ():
            assert part.files is not None
            numbers = np.unique(part.spans(indices).files).tolist()
            try:
                names = [part.files.name(number) for number in numbers[:1]]
                Deadline(self.timeout).run(partial(part.files.check, numbers), names)
            except TimedOut as error:
                raise RuntimeError(str(error)) from None
        return delivery


class _Feed:
    """A task's bytes are held until its batch is done. A failure comes after the batches before."""

    def __init__(self, fetching: Fetching, tasks: Iterator[Task], staged: PartsByLeaf) -> None:
        self._fetching, self._tasks, self._staged = fetching, tasks, staged
        self._stage: Stage[Task] | None = None
        self._given: deque[Task] = deque()
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[Task]:
        for task in self._with_bytes() if self._staged else self._tasks:
            self._given.append(task)
            yield task

    def finished(self) -> Task:
        return self._given.popleft()

    def close(self) -> None:
        while self._given:
            self.finished()
        if self._stage is not None:
            self._stage.close()

    def _with_bytes(self) -> Iterator[Task]:
        if (first := next(self._tasks, None)) is None:
            return
        fetching, parts = self._fetching, itertools.chain(*self._staged.values())
        shared = (part.layout().span // fetching.ranks for part in parts if part.shares_spans)
        self._stage = stage = Stage(
            itertools.chain([first], self._tasks),
            partial(fetching.wants, self._staged),
            max(len(first.indices), 1),
            max([fetching.span, *shared]),
            fetching.meter,
        )
        try:
            while (taken := stage.take(fetching.timeout)) is not None:
                task, fetched = taken
                yield replace(task, fetched=fetched)
        except TimedOut as error:
            self.failure = RuntimeError(str(error))
        except Exception as error:
            self.failure = error


def _divided(dataset: Any, engine: Engine) -> tuple[PartsByLeaf, PartsByLeaf]:
    """The parts that go through the stage, and those that are read where they are decoded."""
    staged: PartsByLeaf = {}
    direct: PartsByLeaf = {}
    for leaf in leaves(dataset):
        if parts := parts_of(leaf):
            is_direct = all(part.is_direct for part in parts)
            # Fields are read on the loop's thread, which must not wait for a file.
            (direct if is_direct and not getattr(leaf, "field_parts", ()) else staged)[id(leaf)] = (
                parts
            )
    if not direct or not (probe := Probe([parts[0] for parts in direct.values()])).is_slow:
        return staged, direct
    slow = list(itertools.chain(*direct.values()))
    # A cached picture costs less than a fetch in Python. Small ones need little memory a thread.
    are_cached = all(part.files is None and part.is_cached is not None for part in slow)
    if isinstance(engine, NativeEngine) and are_cached and probe.largest_file <= _SMALL_FILE:
        engine.add_threads()
        return staged, direct
    return {**staged, **direct}, {}
