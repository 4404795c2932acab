"""A schedule is a loader's settings; with the world as it is now, it gives a pass its plan."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sized
from dataclasses import dataclass, replace
from typing import Any

from torch.utils.data import DistributedSampler

from hvd_data.order.orders import Order
from hvd_data.order.plan import Plan, ceil_div
from hvd_data.order.strided import StridedPlan, Tail
from hvd_data.order.substitutes import Substitutes
from hvd_data.runtime.world import World
from hvd_data.samplers.base import step_width
from hvd_data.samplers.foreign import ForeignPlan, keeps_its_place
from hvd_data.samplers.grouped import GroupedBatchSampler
from hvd_data.samplers.sharded import IndexSampler
from hvd_data.samplers.stratified import ClassStratifiedSampler


class Schedule(ABC):
    world: World  # the one that the data is divided over; of size 1 without sharding
    substitutes = Substitutes()

    @property
    @abstractmethod
    def order_name(self) -> str:
        """What a saved position is a position in."""

    @property
    @abstractmethod
    def batching(self) -> str:
        """The batch settings, as the ranks compare them."""

    @abstractmethod
    def plan(self) -> Plan: ...

    def rank_batch_size(self) -> int | None:
        """None where a sampler makes the batches."""
        return None

    def set_rank_batch_size(self, size: int) -> None:
        vars(self).update(batch_size=size, batch_is_global=False)


@dataclass
class OwnSchedule(Schedule):
    dataset: Sized
    world: World
    order: Order
    tail: Tail
    batch_size: int
    batch_is_global: bool
    substitutes: Substitutes

    @property
    def order_name(self) -> str:
        return self.order.name

    @property
    def batching(self) -> str:
        return f"{self.plan().width} samples a step, tail {self.tail.value}"

    def plan(self) -> StridedPlan:
        length, size = len(self.dataset), self.world.size
        width = step_width(self.batch_size, self.batch_is_global, size)
        return StridedPlan(self.order, length, width, self.world.rank, size, self.tail, stop=length)

    def rank_batch_size(self) -> int:
        return len(range(self.world.rank, self.plan().width, self.world.size))


@dataclass
class SamplerSchedule(Schedule):
    """One of this package's index samplers. Its order is global, so any size can resume it."""

    sampler: IndexSampler
    world: World
    batch_size: int
    drop_last: bool

    def __post_init__(self) -> None:
        self.substitutes = self.sampler.substitutes

    @property
    def order_name(self) -> str:
        return self.sampler.order.name

    @property
    def batching(self) -> str:
        plan = self.plan()
        return f"{plan.width} samples a step up to {plan.stop}, tail {plan.tail.value}"

    def plan(self) -> StridedPlan:
        plan = self.sampler.strided_plan(self.batch_size)
        if not self.drop_last:
            return plan
        # As in torch: the sampler pads, and then the loader drops.
        return replace(plan, tail=Tail.DROP, stop=ceil_div(plan.stop, plan.size) * plan.size)

    def rank_batch_size(self) -> int:
        return self.batch_size


class StrataSchedule(Schedule):
    def __init__(self, sampler: ClassStratifiedSampler, world: World) -> None:
        self.sampler = sampler
        self.world = world
        self.substitutes = Substitutes(members=sampler.members)

    @property
    def order_name(self) -> str:
        sampler = self.sampler
        return (
            f"stratified(seed={sampler.seed}, classes={sampler.num_classes}, "
            f"classes_per_batch={sampler.classes_per_batch}, unique={bool(sampler.unique_classes)})"
        )

    @property
    def batching(self) -> str:
        return f"{self.sampler.batch_size} images a class"

    def plan(self) -> Plan:
        return self.sampler.strata()


class GroupedSchedule(Schedule):
    def __init__(self, sampler: GroupedBatchSampler, world: World) -> None:
        self.sampler = sampler
        self.world = world
        self.substitutes = Substitutes(members=sampler.members)

    @property
    def order_name(self) -> str:
        plan = self.sampler.plan()
        return (
            f"grouped(seed={plan.seed}, groups={self.sampler.digest}, "
            f"global_batch_size={plan.width}, drop_last={plan.drop_last})"
        )

    @property
    def batching(self) -> str:
        return f"{self.sampler.plan().width} samples a step"

    def plan(self) -> Plan:
        return self.sampler.plan()


@dataclass
class ForeignSchedule(Schedule):
    source: Iterable[Any]
    world: World
    batch_size: int | None
    drop_last: bool
    training: bool
    seed: int
    _awaits_its_job = False

    def __post_init__(self) -> None:
        self._rank, self._size = self.world.rank, self.world.size
        self._awaits_its_job = self.world.backend == "single"

    @property
    def order_name(self) -> str:
        """With the world size, since only the sampler knows what another size would change."""
        source = self.source
        facts = [f"{type(source).__name__:.100}", f"world size {self.world.size}"]
        inner = getattr(source, "sampler", source)
        if isinstance(inner, DistributedSampler | IndexSampler):
            facts += [f"seed={inner.seed}", f"shuffle={bool(inner.shuffle)}"]
        if not self.batch_size and isinstance(size := getattr(source, "batch_size", None), int):
            facts.append(f"batch_size={size}")  # positions count its batches
        return f"{'sampler' if self.batch_size else 'batch_sampler'}({', '.join(facts)})"

    @property
    def batching(self) -> str:
        return f"batch_size={self.batch_size}, drop_last={self.drop_last}"

    def plan(self) -> Plan:
        rank, size = self.world.rank, self.world.size
        if self._awaits_its_job or keeps_its_place(getattr(self.source, "sampler", self.source)):
            self._rank, self._size = rank, size
            self._awaits_its_job &= self.world.backend == "single"
        if (rank, size) != (self._rank, self._size):
            raise RuntimeError(
                f"The loader's {type(self.source).__name__} was given for rank {self._rank} of "
                f"{self._size}, and this is now rank {rank} of {size}, so samples would be lost. "
                "Leave the sampler out or use hvd_data's, which follow the world."
            )
        return ForeignPlan(
            self.source, self.batch_size, self.drop_last, self.training, self.seed, rank, size
        )

    def rank_batch_size(self) -> int | None:
        return self.batch_size
