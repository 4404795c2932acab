"""Samplers that deal one global order out to the ranks."""

from collections.abc import Iterator, Sized

from hvd_data.arguments import whole_number
from hvd_data.order.orders import Order, Repeated, Sequential, Shuffled
from hvd_data.order.plan import Plan
from hvd_data.order.strided import StridedPlan, Tail
from hvd_data.order.substitutes import Substitutes
from hvd_data.samplers.base import Distributed, RankSampler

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

    @property
    def epoch_length(self) -> int:
        """An epoch's positions, on all ranks."""
        return len(self.dataset)

    @property
    def substitutes(self) -> Substitutes:
        return Substitutes()

    def strided_plan(self, width: int) -> StridedPlan:
        """`width` is a step's samples on all ranks."""
        length, size = self.epoch_length, self.world.size
        stop = length - length % size if self.drop_last else length
        return StridedPlan(self.order, length, width, self.rank, size, self._tail, stop)

    def _plan(self) -> Plan:
        return self.strided_plan(_INDICES_PER_STEP * self.world.size)

    def __iter__(self) -> Iterator[int]:
        steps = self._plan().steps(self.epoch, 0)
        return (index for step in steps for index in step.indices.tolist())

    def __len__(self) -> int:
        return self._plan().sample_count()


class ShardSampler(IndexSampler, Distributed):
    """One that frameworks leave as it is."""

    @property
    def num_samples(self) -> int:
        return len(self)


class ShardedSampler(ShardSampler):
    """A rank's share of a dataset for training, in place of torch's `DistributedSampler`.

    All ranks get equally many indices. It takes no memory for the order, whatever the dataset's
    length. A `Loader` gives this order without a sampler.

    Args:
        dataset: Anything with a length.
        num_replicas: The number of ranks. The default is the job's.
        rank: Whose share to give. The default is this process's.
        shuffle: Whether each epoch is shuffled anew.
        seed: Decides the order. It must be the same on every rank.
        drop_last: Whether to make the shares equal by dropping the last samples. Otherwise the
            first ones are repeated.
        repeats: How many times in a row each sample comes. An epoch keeps its length.
    """

    repeats = 1

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        repeats: int = 1,
    ) -> None:
        super().__init__(dataset, num_replicas, rank, shuffle, seed)
        self.drop_last = drop_last
        self.repeats = whole_number("repeats", repeats, 1)

    @property
    def order(self) -> Order:
        return super().order if self.repeats == 1 else Repeated(super().order, self.repeats)


class DistributedEvalSampler(ShardSampler):
    """A rank's share of a dataset for evaluation, with no sample repeated or dropped.

    The ranks' shares may differ in length by one.

    Args:
        dataset: Anything with a length.
        num_replicas: The number of ranks. The default is the job's.
        rank: Whose share to give. The default is this process's.
        shuffle: Whether to shuffle before dividing. Otherwise a rank gets `rank::num_replicas`.
        seed: Decides the order. It must be the same on every rank.
    """

    _tail = Tail.EXACT
