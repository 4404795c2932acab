"""Keeping `loader.sampler.set_epoch` and the loader's cursor in step."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from hvd_data.loader.cursor import Cursor
from hvd_data.loader.schedules import OwnSchedule, Schedule
from hvd_data.order.orders import Sequential
from hvd_data.order.plan import Plan
from hvd_data.order.stretches import Tail
from hvd_data.samplers import DistributedEvalSampler, IndexSampler, ShardedSampler


class SamplerView(IndexSampler):
    """`loader.sampler` where the user gave none: this rank's indices in the loader's epoch."""

    def __init__(self, dataset: Any, seed: int, schedule: Schedule, cursor: Cursor) -> None:
        self.dataset, self.seed, self.world = dataset, seed, schedule.world
        own = schedule if isinstance(schedule, OwnSchedule) else None
        self.shuffle = own is None or not isinstance(own.order, Sequential)
        self.drop_last = own is not None and own.tail is Tail.DROP
        self._schedule, self._cursor = schedule, cursor

    @property
    def epoch(self) -> int:
        return self._cursor.mark.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._cursor.set_epoch(epoch)

    def _plan(self) -> Plan:
        return self._schedule.plan()


class TrainingView(SamplerView, ShardedSampler):
    pass


class EvaluationView(SamplerView, DistributedEvalSampler):
    pass


class EpochRelay:
    """Stands in for the `set_epoch` of a sampler that the user holds, and tells its loaders too.

    Otherwise the loader's own count would silently overrule a script's `sampler.set_epoch(e)`.
    """

    def __init__(self, tell_sampler: Callable[[int], None]) -> None:
        self.tell_sampler = tell_sampler
        self.cursors: list[Cursor] = []

    def __call__(self, epoch: int) -> None:
        for cursor in self.cursors:
            cursor.set_epoch(epoch)
        self.tell_sampler(epoch)


def link_epochs(source: Any, cursor: Cursor) -> EpochRelay | None:
    """Tie the cursor to the first of a sampler and those it wraps that has a `set_epoch`."""
    for sampler in _nested(source):
        if not hasattr(sampler, "set_epoch"):
            continue
        relay = sampler.set_epoch
        if not isinstance(relay, EpochRelay):
            relay = EpochRelay(relay)
            with contextlib.suppress(AttributeError):  # it has __slots__
                sampler.set_epoch = relay
        relay.cursors.append(cursor)
        if isinstance(epoch := getattr(sampler, "epoch", None), int) and epoch > 0:
            cursor.set_epoch(epoch)
        linked: EpochRelay = relay
        return linked
    return None


def _nested(source: Any) -> Iterator[Any]:
    yield source
    yield getattr(source, "sampler", None)
