"""What a pass has given to the loop: for `errors`, `stats` and `gather`."""

import itertools
from collections.abc import Sequence

import numpy as np

from hvd_data.loader.cursor import Mark
from hvd_data.loader.gathering import Rows
from hvd_data.loader.state import Identity
from hvd_data.loader.stats import Stopwatch
from hvd_data.old_names import old_names
from hvd_data.order.plan import Plan, Step, known_step_count
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.blame import SampleError
from hvd_data.samplers.foreign_plan import ForeignPlan
from hvd_data.samplers.sharing import SharedPlan

__getattr__ = old_names(__name__)

_MOST_STEPS_OF_UNKNOWN = 1 << 14


class Record:
    def __init__(self, plan: Plan, start: Mark, identity: Identity, substitutes: bool) -> None:
        self.plan, self.start, self.identity = plan, start, identity
        self.substitutes = substitutes  # whether a bad sample's slot is filled
        self.errors: dict[str, SampleError] = {}
        self.stopwatch = Stopwatch()
        self.last_step: Step | None = None
        self._step_count = 0
        self._bad_slots: dict[int, list[int]] = {}  # by step
        self._skipped: set[int] = set()
        # `rows` asks the plan again, so that the record's size stays constant. But a foreign
        # sampler may not repeat itself, so its steps are kept, unless it seems to have no end.
        self._steps: list[Step] = []
        is_foreign = isinstance(plan, ForeignPlan | SharedPlan)
        self._room = (known_step_count(plan) or _MOST_STEPS_OF_UNKNOWN) if is_foreign else 0

    def add(self, batch: Batch) -> Sequence[int]:
        """Note a batch, and return the slots that it holds a sample of."""
        if batch.errors:
            self._bad_slots[self._step_count] = list(batch.errors)
        self._note(batch.step)
        slots = range(batch.size)
        if self.substitutes or not batch.errors:
            return slots
        return [slot for slot in slots if slot not in batch.errors]

    def skip(self, step: Step) -> None:
        """Note a step whose batch the loop never got."""
        self._skipped.add(self._step_count)
        self._note(step)

    def rows(self) -> Rows:
        rest = self.plan.steps(self.start.epoch, self.start.position)
        is_kept = len(self._steps) == self._step_count
        steps = self._steps if is_kept else itertools.islice(rest, self._step_count)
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

    def _note(self, step: Step) -> None:
        if self._step_count < self._room:
            self._steps.append(step)
        self._step_count, self.last_step = self._step_count + 1, step
