"""`presharded=True`: each rank has a dataset of its own, and the loader evens out the steps."""

import itertools
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hvd_data.loader.schedules import Schedule, schedule_for
from hvd_data.loader.settings import Settings
from hvd_data.loader.state import Contents
from hvd_data.order.keys import Purpose, derive
from hvd_data.order.plan import Plan, Step, known_step_count
from hvd_data.runtime.launcher import is_elastic
from hvd_data.runtime.world import exchange

_LAP = 1 << 40  # positions of each further lap, so that a repeated sample gets other draws
_LEAST_ENDLESS = 100_000  # steps, and more than the dataset has samples


@dataclass(frozen=True, eq=False)
class EvenedPlan:
    """A rank's own plan, cut short or begun again. Positions count steps."""

    own: Plan
    steps_in: Callable[[int | None], int | None]  # an epoch, or the latest one; None is endless
    training: bool
    rank: int
    size: int

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        count = self.steps_in(epoch)
        for number, (lap, step) in enumerate(
            itertools.islice(self._laps(epoch), start, count), start
        ):
            yield replace(
                step,
                number=number,
                positions=(step.positions + lap * _LAP) * self.size + self.rank,
                padding=len(step.indices) if lap else step.padding,
                end=number + 1,
                last=number + 1 == count and self.training,
            )

    def step_count(self, start: int) -> int:
        if (count := self.steps_in(None)) is None:
            raise TypeError("The loader's sampler has no length")
        return max(0, count - start)

    def step_at(self, position: int) -> int:
        return position

    def sample_count(self) -> int:
        steps = itertools.islice(self._laps(0), self.step_count(0))
        return sum(len(step.indices) for _, step in steps)

    def _laps(self, epoch: int) -> Iterator[tuple[int, Step]]:
        for lap in itertools.count():
            step = None
            for step in self.own.steps(epoch, 0):
                yield lap, step
            if step is None:
                return


class PreshardedSchedule(Schedule):
    """The ranks tell each other their sizes when it is built, and a sampler's steps each epoch."""

    def __init__(self, settings: Settings) -> None:
        if is_elastic():
            raise ValueError(
                "presharded=True ties each share to a rank, so an elastic job would lose the "
                "shares of the ranks that leave. Give every rank the whole dataset."
            )
        if getattr(source := settings.index_source, "num_replicas", 1) > 1:
            raise ValueError(
                f"presharded=True, but the {type(source).__name__} would divide each rank's share "
                f"among {source.num_replicas} ranks again. Give it num_replicas=1 and rank=0."
            )
        super().__init__(settings)
        self._own = schedule_for(replace(settings, presharded=False, shard=False, world=None))
        self.substitutes, self.is_foreign = self._own.substitutes, self._own.is_foreign
        self.is_shuffled_by_the_seed = self._own.is_shuffled_by_the_seed
        self._told_for: Any = None
        self._contents: list[Contents] = []  # every rank's
        self._steps: int | None = None
        self._counted_for: tuple[int, int] | None = None  # a seed and an epoch

    @property
    def rank_batch_size(self) -> int:
        return super().rank_batch_size

    @rank_batch_size.setter
    def rank_batch_size(self, size: int) -> None:
        self._batch_size = self._own.rank_batch_size = size

    def contents(self) -> Contents:
        self._tell_each_other()
        digest = zlib.crc32(repr(self._contents).encode())
        return sum(one[0] for one in self._contents), f"{digest:08x}", "", ""

    def order_name(self, seed: int) -> str:
        """A sampler's own name may hold a seed of this rank's."""
        own = self._own.order_name(0) if self._source is None else type(self._source).__name__
        kind, size = own.partition("(")[0], self.world.size
        return f"presharded({kind}, world size {size}, batch_size={self._batch_size})"

    def plan(self, seed: int) -> EvenedPlan:
        self._tell_each_other()
        own, world = self._own_plan(seed), self.world
        steps_in = partial(self._steps_in, own, seed)
        return EvenedPlan(own, steps_in, self._settings.training, world.rank, world.size)

    def _own_plan(self, seed: int) -> Plan:
        return self._own.plan(derive(Purpose.PRESHARDED, seed, self.world.rank) >> 1)

    def _tell_each_other(self) -> None:
        """Again if the job's process group starts later, or the script changes the sizes."""
        facts = self.world.size, self._batch_size, len(self._settings.dataset)
        if facts == self._told_for:
            return
        everyone = self._shared([self._own.contents(), known_step_count(self._own_plan(0))])
        self._contents = [tuple(contents) for contents, _ in everyone]
        _, files, names, _ = self._contents[0]
        if len(everyone) > 1 and len(set(self._contents)) == 1 and (files or names):
            raise ValueError(
                "presharded=True, but every rank's dataset has the same samples, so all would be "
                "read once by each rank. Leave presharded out, and the loader shards it."
            )
        self._steps = self._evened([steps for _, steps in everyone])
        self._told_for, self._counted_for = facts, None

    def _steps_in(self, own: Plan, seed: int, epoch: int | None) -> int | None:
        if epoch is None or not self.is_foreign:
            return self._steps
        if self._counted_for != (seed, epoch):
            if (count := known_step_count(own)) is None:
                endless = max(_LEAST_ENDLESS, len(self._settings.dataset) + 1)
                count = sum(1 for _ in itertools.islice(own.steps(epoch, 0), endless))
                count = None if count == endless else count
            self._counted_for, self._count = (seed, epoch), self._evened(self._shared(count))
            self._steps = None if self._steps is None else self._count
        return self._count

    def _evened(self, counts: list[Any]) -> int | None:
        if not self._settings.fills_slots:
            own: int | None = counts[self.world.rank if len(counts) > 1 else 0]
            return own
        if 0 in counts:
            raise ValueError(
                f"presharded=True, but rank {counts.index(0)}'s share has no batch, so it could "
                "not take the others' steps. Share the data out more evenly, or use fewer ranks."
            )
        return None if None in counts else int((min if self._settings.drop_last else max)(counts))

    def _shared(self, value: Any) -> list[Any]:
        if not self.communicates:
            return [value]
        return list(map(json.loads, exchange(self.world, "shares", json.dumps(value).encode())))
