"""What stands in for a plan where the dataset decides the order."""

import array
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hvd_data.loader.schedules import Schedule
from hvd_data.loader.settings import Settings
from hvd_data.loader.state import Contents
from hvd_data.order.plan import Step, ceil_div
from hvd_data.pipeline.streams.kinds import stream_of
from hvd_data.pipeline.streams.lanes import Terms


@dataclass(eq=False)
class StreamPlan:
    """It is written down as the pass goes, for `gather`. Positions count steps."""

    terms: Terms
    length: int | None  # in steps, if the dataset tells its own
    _noted: "array.array[int]" = field(default_factory=lambda: array.array("i"))

    def note(self, number: int, count: int, padding: int, last: bool) -> Step:
        self._noted.extend([count, padding])
        return self._step(number, count, padding, last)

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        """Those that have been read so far."""
        noted = enumerate(zip(self._noted[::2], self._noted[1::2], strict=True), start)
        return (self._step(number, *sizes, last=False) for number, sizes in noted)

    def step_count(self, start: int) -> int:
        if self.length is None:
            raise TypeError("A stream without a __len__ has no length")
        return max(0, self.length - start)

    def step_at(self, position: int) -> int:
        return position

    def sample_count(self) -> int:
        return self.step_count(0) * self.terms.batch_size

    def _step(self, number: int, count: int, padding: int, last: bool) -> Step:
        terms = self.terms
        positions = (number * terms.batch_size + np.arange(count)) * terms.size + terms.rank
        return Step(number, positions, positions, padding, number + 1, last)


class StreamSchedule(Schedule):
    is_foreign = may_not_be_a_shard = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.stream = stream_of(settings.dataset, settings.presharded)

    def contents(self) -> Contents:
        return 0, None, "", ""

    def order_name(self, seed: int) -> str:
        return f"stream({self.stream.name})"

    def plan(self, seed: int) -> StreamPlan:
        settings, world, size = self._settings, self.world, self._batch_size
        terms = Terms(
            seed, 0, world.rank, world.size, size, settings.drop_last, settings.fills_slots
        )
        try:
            samples = len(settings.dataset)
        except TypeError:
            return StreamPlan(terms, None)
        width = size if self.stream.is_divided else size * world.size
        return StreamPlan(
            terms, samples // width if settings.drop_last else ceil_div(samples, width)
        )
