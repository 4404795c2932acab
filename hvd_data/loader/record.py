"""What a pass has given to the loop: for `errors`, `stats` and `gather`."""

import itertools
import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hvd_data.engines.contract import SampleError
from hvd_data.loader.cursor import Cursor, Mark, PassState
from hvd_data.loader.gathering import Rows
from hvd_data.loader.state import Identity
from hvd_data.loader.stats import Stopwatch
from hvd_data.order.plan import Plan, Step
from hvd_data.samplers.foreign import ForeignPlan


@dataclass
class Record:
    plan: Plan
    start: Mark
    identity: Identity
    substitutes: bool  # whether a bad sample's slot was filled
    keeps_steps: bool  # else `rows` asks the plan again, and the record's size stays constant
    step_count: int = 0
    errors: dict[int, SampleError] = field(default_factory=dict)  # by index
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    _bad_slots: dict[int, list[int]] = field(default_factory=dict)  # by step
    _skipped: set[int] = field(default_factory=set)
    _steps: list[Step] = field(default_factory=list)

    @classmethod
    def of(cls, plan: Plan, start: Mark, identity: Identity, substitutes: bool) -> "Record":
        # A foreign sampler may not repeat itself; one without a length may never end.
        keeps_steps = isinstance(plan, ForeignPlan) and hasattr(plan.source, "__len__")
        return cls(plan, start, identity, substitutes, keeps_steps)

    def add(self, step: Step, bad_slots: list[int]) -> int:
        """Note a step, and return how many samples its batch holds."""
        if bad_slots:
            self._bad_slots[self.step_count] = bad_slots
        if self.keeps_steps:
            self._steps.append(step)
        self.step_count += 1
        return len(step.indices) - (0 if self.substitutes else len(bad_slots))

    def skip(self, step: Step) -> None:
        """Note a step whose batch the loop never got."""
        self._skipped.add(self.step_count)
        self.add(step, [])

    def rows(self) -> Rows:
        replayed = self.plan.steps(self.start.epoch, self.start.position)
        steps = self._steps if self.keeps_steps else itertools.islice(replayed, self.step_count)
        tables = [np.empty((3, 0), dtype=np.int64)]
        for number, step in enumerate(steps):
            if number in self._skipped:
                continue
            bad = self._bad_slots.get(number, [])
            genuine = np.arange(len(step.indices)) < len(step.indices) - step.padding
            genuine[bad] = False
            table = np.stack([step.positions, step.indices, genuine])
            tables.append(table if self.substitutes else np.delete(table, bad, axis=1))
        positions, indices, flags = np.concatenate(tables, axis=1)
        return Rows(positions, indices, flags.astype(np.bool_))


class History:
    """The records of the open passes, and of the last one."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._records: weakref.WeakKeyDictionary[PassState, Record] = weakref.WeakKeyDictionary()
        self._last: Record | None = None
        self._last_counted = False

    def __reduce__(self) -> tuple[Any, ...]:
        return History, (self._cursor,)

    @property
    def running(self) -> Record | None:
        state = self._cursor.running
        return None if state is None else self._records.get(state)

    @property
    def latest(self) -> Record | None:
        """Of the running pass, or else of the last one."""
        state = self._cursor.running
        if state is not None and state.is_more_than_a_peek:
            return self._records.get(state, self._last)
        return self._last

    def remember(self, state: PassState, record: Record, failed: bool = False) -> None:
        """A peek does not replace the record of a real pass."""
        self._records[state] = record
        if state.counted or failed or not self._last_counted:
            self._last = record
            self._last_counted |= state.counted
