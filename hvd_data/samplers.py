"""The public samplers. They work in a `Loader` and in a plain `DataLoader`."""

from collections.abc import Iterator, Sized
from typing import Any

from torch.utils.data import Sampler

from hvd_data.arguments import checked_seed, whole_number
from hvd_data.labels import labels_of
from hvd_data.order.orders import Order, Sequential, Shuffled
from hvd_data.order.plan import Plan
from hvd_data.order.strata import Members, Strata
from hvd_data.order.stretches import Stretches, Tail
from hvd_data.world import resolve_world

__all__ = ["ClassStratifiedSampler", "DistributedEvalSampler", "ShardedSampler"]

_INDICES_PER_STEP = 1024


class RankSampler(Sampler[Any]):
    """One rank's part of an order that depends on a seed and an epoch."""

    def __init__(self, rank: int | None, size: int | None, seed: int) -> None:
        self.world = resolve_world(rank, size)
        self.seed = checked_seed(seed)
        self.epoch = 0

    @property
    def rank(self) -> int:
        return self.world.rank

    @property
    def num_replicas(self) -> int:
        return self.world.size

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the iterators that are made from now on."""
        self.epoch = whole_number("epoch", epoch, 0)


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

    def stretches(self, batch_size: int) -> Stretches:
        length, size = len(self.dataset), self.world.size
        stop = length - length % size if self.drop_last else length
        return Stretches(self.order, length, batch_size * size, self.rank, size, self._tail, stop)

    def _plan(self) -> Plan:
        return self.stretches(_INDICES_PER_STEP)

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


class ClassStratifiedSampler(RankSampler):
    """A batch sampler: `batch_size` images of each of `classes_per_batch` classes, `a b c a b c`.

    In one step all ranks have the same classes and different images or, with `unique_classes`,
    different classes. An epoch deals the classes out `epochs` times.
    """

    def __init__(
        self,
        data_source: Any,
        world_size: int | None = None,
        rank: int | None = None,
        batch_size: int = 1,
        classes_per_batch: int = 10,
        epochs: int = 1,
        seed: int = 0,
        unique_classes: bool = False,
    ) -> None:
        super().__init__(rank, world_size, seed)
        self.data_source = data_source
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.classes_per_batch = whole_number("classes_per_batch", classes_per_batch, 1)
        self.unique_classes = unique_classes
        self.set_inner_epochs(epochs)
        self.members = Members(labels_of(data_source))
        self.strata()

    @property
    def world_size(self) -> int:
        return self.world.size

    @property
    def num_classes(self) -> int:
        return len(self.members)

    def set_inner_epochs(self, epochs: int) -> None:
        """Choose how many times an epoch deals out the classes."""
        self.epochs = whole_number("epochs", epochs, 1)

    def strata(self) -> Strata:
        strata = Strata(
            self.members,
            images_per_class=self.batch_size,
            classes_per_batch=self.classes_per_batch,
            unique_classes=self.unique_classes,
            deals=self.epochs,
            seed=self.seed,
            rank=self.rank,
            size=self.world_size,
        )
        if strata.classes_per_step > self.num_classes:
            ranks = f" on each of {self.world_size} ranks" if self.unique_classes else ""
            raise ValueError(
                f"classes_per_batch={self.classes_per_batch}{ranks} needs "
                f"{strata.classes_per_step} classes, but the data has {self.num_classes}. Lower "
                f"classes_per_batch{' or pass unique_classes=False' if ranks else ''}."
            )
        return strata

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self.strata().steps(self.epoch, 0))

    def __len__(self) -> int:
        return self.strata().step_count(0)
