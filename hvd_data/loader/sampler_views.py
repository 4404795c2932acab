"""What `loader.sampler` is where the user gave none."""

from torch.utils.data import DistributedSampler

from hvd_data.loader.cursor import Cursor
from hvd_data.loader.frameworks import set_epoch_through_sampler
from hvd_data.loader.settings import Settings
from hvd_data.order.orders import Sequential
from hvd_data.order.plan import Plan
from hvd_data.order.strided import Tail
from hvd_data.samplers.base import RankSampler
from hvd_data.samplers.schedules import OwnSchedule, Schedule
from hvd_data.samplers.sharded import (
    DistributedEvalSampler,
    IndexSampler,
    ShardedSampler,
    ShardSampler,
)


class SamplerView(IndexSampler):
    """This rank's indices in the loader's epoch."""

    def __init__(self, settings: Settings, schedule: Schedule, cursor: Cursor) -> None:
        self.dataset, self.seed, self.world = settings.dataset, settings.seed, schedule.world
        own = schedule if isinstance(schedule, OwnSchedule) else None
        self.shuffle = own is None or not isinstance(own.order, Sequential)
        self.drop_last = own is not None and own.tail is Tail.DROP
        self.viewed_batches = settings.batch_sampler
        self._schedule, self._cursor = schedule, cursor

    @property
    def epoch(self) -> int:
        return self._cursor.mark.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        set_epoch_through_sampler(self._cursor, epoch)

    def _plan(self) -> Plan:
        return self._schedule.plan()


class ShardView(SamplerView, ShardSampler):
    pass


class TrainingView(SamplerView, ShardedSampler):
    pass


class EvaluationView(SamplerView, DistributedEvalSampler):
    pass


def view_class(settings: Settings, has_batch_sampler: bool) -> type[SamplerView]:
    """Frameworks shard all but a `DistributedSampler`, so only a bare view invites them to."""
    if has_batch_sampler:
        is_shard = isinstance(settings.index_source, RankSampler | DistributedSampler)
        return ShardView if is_shard or settings.shard is not None else SamplerView
    if settings.training:
        return TrainingView
    is_open = settings.shard is None and settings.world is None
    return SamplerView if is_open else EvaluationView
