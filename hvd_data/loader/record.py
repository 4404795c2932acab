"""What a pass has given to the loop: for `errors`, `stats` and `gather`."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from hvd_data.engines.contract import SampleError
from hvd_data.loader.cursor import Mark
from hvd_data.loader.gathering import Rows
from hvd_data.loader.stats import Stopwatch
from hvd_data.order.plan import Plan, Step
from hvd_data.samplers.foreign import ForeignPlan


@dataclass
class Record:
    plan: Plan
    start: Mark
    substitutes: bool  # whether a bad sample's slot was filled
    keeps_steps: bool  # else `rows` asks the plan again, and the record's size stays constant
    step_count: int = 0
    errors: dict[int, SampleError] = field(default_factory=dict)  # by index
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    _bad_slots: dict[int, list[int]] = field(default_factory=dict)  # by step
    _skipped: set[int] = field(default_factory=set)
    _steps: list[Step] = field(default_factory=list)

    @classmethod
    def of(cls, plan: Plan, start: Mark, substitutes: bool) -> "Record":
        # A foreign sampler may not repeat itself; one without a length may never end.
        keeps_steps = isinstance(plan, ForeignPlan) and hasattr(plan.source, "__len__")
        return cls(plan, start, substitutes, keeps_steps)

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
