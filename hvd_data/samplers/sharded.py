"""Samplers that deal one global order out to the ranks."""

from collections.abc import Iterator, Sized

from hvd_data.order.orders import Order, Sequential, Shuffled
from hvd_data.order.plan import Plan
from hvd_data.order.strided import StridedPlan, Tail
from hvd_data.samplers.base import RankSampler

_INDICES_PER_STEP = 1024


class IndexSampler(RankSampler):
    """Every `size`-th position of the global order."""

    _tail = Tail.PAD
    drop_last = False

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(rank, num_replicas, seed)
        self.dataset = dataset
        self.shuffle = shuffle

    @property
    def order(self) -> Order:
        return Shuffled(self.seed) if self.shuffle else Sequential()

    def strided_plan(self, batch_size: int) -> StridedPlan:
        length, size = len(self.dataset), self.world.size
        stop = length - length % size if self.drop_last else length
        return StridedPlan(self.order, length, batch_size * size, self.rank, size, self._tail, stop)

    def _plan(self) -> Plan:
        return self.strided_plan(_INDICES_PER_STEP)

    def __iter__(self) -> Iterator[int]:
        steps = self._plan().steps(self.epoch, 0)
        return (index for step in steps for index in step.indices.tolist())

    def __len__(self) -> int:
        return self._plan().sample_count()


class ShardedSampler(IndexSampler):
    """A training shard, equally long on all ranks, in constant memory at any length."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        super().__init__(dataset, num_replicas, rank, shuffle, seed)
        self.drop_last = drop_last


class DistributedEvalSampler(IndexSampler):
    """Indices `rank::size`, with no sample repeated or dropped."""

    _tail = Tail.EXACT
