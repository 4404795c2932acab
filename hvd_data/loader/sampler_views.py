"""What `loader.sampler` is where the user gave none."""

from typing import Any

from hvd_data.loader.cursor import Cursor
from hvd_data.order.orders import Sequential
from hvd_data.order.plan import Plan
from hvd_data.order.strided import Tail
from hvd_data.samplers.schedules import OwnSchedule, Schedule
from hvd_data.samplers.sharded import DistributedEvalSampler, IndexSampler, ShardedSampler


class SamplerView(IndexSampler):
    """This rank's indices in the loader's epoch."""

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
