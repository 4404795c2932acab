"""A schedule is a loader's settings. With a seed, and the world as it is now, it gives a plan."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler

from hvd_data.datasets.composed.identity import fingerprint
from hvd_data.datasets.composed.stored import block_order, prefers_blocks
from hvd_data.loader.listings import listing_digests
from hvd_data.loader.settings import Settings
from hvd_data.loader.state import Contents
from hvd_data.loader.weights import sample_weights
from hvd_data.old_names import old_names
from hvd_data.order.orders import Order, Sequential, Shuffled, Weighted
from hvd_data.order.plan import Plan, ceil_div
from hvd_data.order.strided import StridedPlan, Tail
from hvd_data.order.substitutes import Substitutes
from hvd_data.runtime.world import World, job_world, resolve_world
from hvd_data.samplers import (
    ClassStratifiedSampler,
    DistributedEvalSampler,
    GroupedBatchSampler,
    LengthBatchSampler,
    MixtureSampler,
    ShardedSampler,
)
from hvd_data.samplers.base import RankSampler, step_width
from hvd_data.samplers.foreign import keeps_its_place, knows_no_rank, own_generators
from hvd_data.samplers.foreign_plan import ForeignPlan
from hvd_data.samplers.sharded import IndexSampler
from hvd_data.samplers.sharing import SharedSampler

__getattr__ = old_names(__name__)


class Schedule(ABC):
    substitutes = Substitutes()
    is_foreign = False  # whether somebody else's sampler gives the indices
    may_not_be_a_shard = False  # whether only a look at the other ranks' indices can tell
    is_shuffled_by_the_seed = False

    def __init__(self, settings: Settings) -> None:
        self._settings, self._source = settings, settings.source
        self.world = _world(settings)  # that the data is divided over; of size 1 without sharding
        self._batch_size = settings.global_batch_size or settings.batch_size or 1
        self.batch_is_global = settings.global_batch_size is not None
        # Now, since a script may relabel its samples as it trains.
        is_listed = not (settings.is_iterable or settings.presharded)
        self._listings = listing_digests(settings.dataset) if is_listed else ("", "")

    def contents(self) -> Contents:
        """Which data it is."""
        dataset = self._settings.dataset
        return len(dataset), fingerprint(dataset), *self._listings

    @abstractmethod
    def order_name(self, seed: int) -> str:
        """What a saved position is a position in."""

    @abstractmethod
    def plan(self, seed: int) -> Plan: ...

    @property
    def batching(self) -> str:
        """The batch settings, as the ranks compare them."""
        return f"{self._width} samples a step, drop_last={self._settings.drop_last}"

    @property
    def communicates(self) -> bool:
        return self.world.size > 1 and self.world.backend != "detached"

    @property
    def rank_batch_size(self) -> int:
        return len(range(self.world.rank, self._width, self.world.size))

    @rank_batch_size.setter
    def rank_batch_size(self, size: int) -> None:
        self._batch_size, self.batch_is_global = size, False

    @property
    def _width(self) -> int:
        return step_width(self._batch_size, self.batch_is_global, self.world.size)


class OwnSchedule(Schedule):
    """Without a sampler."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        dataset, may_choose = settings.dataset, settings.shuffles and settings.shuffle != "full"
        order: Callable[[int], Order] = Shuffled if settings.shuffles else lambda _: Sequential()
        if settings.weights is not None:
            weights = sample_weights(settings.weights, dataset)
            order = partial(Weighted, weights)
            self.substitutes = Substitutes(allowed=np.flatnonzero(weights))
        elif settings.shuffle == "blocks" or (may_choose and prefers_blocks(dataset)):
            order = partial(block_order, dataset)
        self._order = functools.lru_cache(maxsize=2)(order)  # by seed
        self.is_shuffled_by_the_seed = settings.shuffles

    def order_name(self, seed: int) -> str:
        return self._order(seed).name

    @property
    def batching(self) -> str:
        return f"{super().batching}, pad={self._settings.pad}"

    def plan(self, seed: int) -> StridedPlan:
        settings, world, length = self._settings, self.world, len(self._settings.dataset)
        tail = Tail.DROP if settings.drop_last else Tail.PAD if settings.fills_slots else Tail.EXACT
        order = self._order(seed)
        return StridedPlan(order, length, self._width, world.rank, world.size, tail, stop=length)


class SamplerSchedule(Schedule):
    """One of this package's index samplers. Its order is global, so any size can resume it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.substitutes = self._source.substitutes

    def order_name(self, seed: int) -> str:
        return str(self._source.order.name)

    @property
    def batching(self) -> str:
        return f"{super().batching}, up to {self.plan(0).stop}"

    def plan(self, seed: int) -> StridedPlan:
        plan: StridedPlan = self._source.strided_plan(self._width)
        if not self._settings.drop_last:
            return plan
        # As in torch: the sampler pads, and then the loader drops.
        padded = plan.stop if self.batch_is_global else ceil_div(plan.stop, plan.size) * plan.size
        return replace(plan, tail=Tail.DROP, stop=padded)


class BatchSchedule(Schedule):
    """One of this package's batch samplers."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        name, count = type(self._source).__name__, len(self._source.members.labels)
        if settings.sampler is not None:
            raise ValueError(f"{name} yields batches: pass it as batch_sampler=")
        if count != len(settings.dataset):
            kinds = {"ClassStratifiedSampler": "labels", "LengthBatchSampler": "lengths"}
            kind = kinds.get(name, "entries in groups")
            raise ValueError(
                f"batch_sampler has {count} {kind}, but the dataset has {len(settings.dataset)} "
                "samples. Build the sampler with one for each sample of the loader's dataset."
            )
        self.substitutes = Substitutes(members=self._source.members)

    def order_name(self, seed: int) -> str:
        return str(self._source.order_name)

    @property
    def batching(self) -> str:
        return str(self._source.batching)

    def plan(self, seed: int) -> Plan:
        takes_seed = isinstance(self._source, LengthBatchSampler)
        plan: Plan = self._source.plan(seed) if takes_seed else self._source.plan()
        return plan


class SharedSchedule(Schedule):
    """What `hvd_data.sharded` gave."""

    is_foreign = may_not_be_a_shard = True

    def order_name(self, seed: int) -> str:
        whole, yields_batches = self._source.whole, self._settings.sampler is None
        facts = [*_facts_of(whole, yields_batches), f"seed={self._source.seed}"]
        return f"sharded {'batch_sampler' if yields_batches else 'sampler'}({', '.join(facts)})"

    def plan(self, seed: int) -> Plan:
        width = None if self._settings.sampler is None else self._width
        plan: Plan = self._source.plan(self.world, width, self._settings.drop_last, seed)
        return plan


class ForeignSchedule(Schedule):
    """Any other sampler, which yields this rank's indices."""

    is_foreign = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if self.batch_is_global:
            raise ValueError(
                f"sampler={type(self._source).__name__} yields one rank's indices, so it excludes "
                "global_batch_size=. Pass batch_size=, or hvd_data.sharded(sampler) if it knows "
                "no rank."
            )
        self.place = self.world.rank, self.world.size  # that the sampler was made for
        self._awaits_its_job = self.world.backend == "single"
        self._own = own_generators(self._source, settings.dataset)
        inner = settings.index_source
        self.is_shuffled_by_the_seed = knows_no_rank(inner) and not self._own
        has_seed_per_rank = self.is_shuffled_by_the_seed and inner is self._source
        is_uneven = isinstance(inner, DistributedEvalSampler)
        is_even = isinstance(inner, DistributedSampler) and not is_uneven
        self.may_not_be_a_shard = not (has_seed_per_rank or is_even)

    def tie_to(self, place: tuple[int, int]) -> None:
        self.place, self._awaits_its_job = place, False

    def order_name(self, seed: int) -> str:
        """With the world size, since only the sampler knows what another size would change."""
        yields_batches = self._settings.sampler is None
        name, *facts = _facts_of(self._source, yields_batches)
        facts = [name, f"world size {self.world.size}", *facts]
        return f"{'batch_sampler' if yields_batches else 'sampler'}({', '.join(facts)})"

    def plan(self, seed: int) -> Plan:
        settings, (rank, size) = self._settings, (self.world.rank, self.world.size)
        if self._awaits_its_job or keeps_its_place(settings.index_source):
            self.place = rank, size
            self._awaits_its_job &= self.world.backend == "single"
        if (rank, size) != self.place:
            raise RuntimeError(
                f"The loader's {type(self._source).__name__} was given for rank {self.place[0]} of "
                f"{self.place[1]}, and this is now rank {rank} of {size}: samples would be lost. "
                "Leave the sampler out, or use hvd_data.sharded(), which follows the world."
            )
        batch_size = None if settings.sampler is None else self._batch_size
        drop_last, training = settings.drop_last, settings.training
        return ForeignPlan(
            self._source, self._own, batch_size, drop_last, training, seed, rank, size
        )


def schedule_for(settings: Settings) -> Schedule:
    source, kind = settings.source, type(settings.source)
    if source is None:
        return OwnSchedule(settings)
    if kind in (ClassStratifiedSampler, GroupedBatchSampler, LengthBatchSampler):
        return BatchSchedule(settings)
    if kind is SharedSampler:
        return SharedSchedule(settings)
    if settings.sampler is not None and kind in (
        ShardedSampler,
        DistributedEvalSampler,
        MixtureSampler,
    ):
        is_over_all = len(source.dataset) == len(settings.dataset)
        if kind is MixtureSampler and not is_over_all:
            raise ValueError(
                f"The MixtureSampler is over {len(source.dataset)} samples, but the dataset has "
                f"{len(settings.dataset)}. Give both the same ConcatDataset."
            )
        if is_over_all and not (kind is DistributedEvalSampler and settings.drop_last):
            return SamplerSchedule(settings)
    return ForeignSchedule(settings)


def _facts_of(source: Any, yields_batches: bool) -> list[str]:
    facts, inner = [f"{type(source).__name__:.100}"], getattr(source, "sampler", source)
    if isinstance(inner, DistributedSampler | IndexSampler):
        facts += [f"seed={inner.seed}", f"shuffle={bool(getattr(inner, 'shuffle', True))}"]
    if yields_batches and isinstance(size := getattr(source, "batch_size", None), int):
        facts.append(f"batch_size={size}")  # positions count its batches
    return facts


def _world(settings: Settings) -> World:
    source = settings.index_source
    given = settings.world if settings.sharded else World()
    if isinstance(source, RankSampler) and getattr(source, "has_own_place", True):
        own = source.world
    elif isinstance(source, DistributedSampler) and not isinstance(source, RankSampler):
        own = resolve_world(source.rank, source.num_replicas)
    else:
        return given or job_world()
    if given is not None and (given.rank, given.size) != (own.rank, own.size):
        setting = f"world={given!r}" if settings.sharded else "shard=False"
        raise ValueError(
            f"The sampler is for rank {own.rank} of {own.size}, which contradicts {setting}. "
            "Give the sampler the same rank and size, or leave that argument out."
        )
    return given or own
