"""`hvd_data.sharded`: sharing out a sampler that knows no rank."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler

from hvd_data.order.keys import Purpose, derive
from hvd_data.order.plan import Step, ceil_div
from hvd_data.runtime.world import World
from hvd_data.samplers.base import Distributed, RankSampler
from hvd_data.samplers.foreign import (
    as_indices,
    keeps_its_place,
    length_of,
    own_generators,
    read_items,
    with_inner,
)
from hvd_data.samplers.foreign_plan import check_repeatable, refuse_used_up


def sharded(
    sampler: Iterable[Any],
    *,
    num_replicas: int | None = None,
    rank: int | None = None,
    seed: int = 0,
) -> "SharedSampler":
    """Divide a sampler or batch sampler that knows nothing of ranks among them.

    Every rank runs all of it with the same seeds, and keeps its own share of the indices or
    batches. The end is padded so that the ranks have equal steps. A `Loader`'s state resumes at any
    world size.

    Args:
        sampler: If it yields indices, pass the result as `sampler=`. If it yields batches, pass the
            result as `batch_sampler=`.
        num_replicas: The number of ranks. The default is the job's, or that of the `Loader`'s
            `world`.
        rank: Whose share to give. The default comes from the same place.
        seed: Decides what the sampler draws, with the `Loader`'s seed.
    """
    for one in with_inner(sampler):
        is_shard = isinstance(one, RankSampler | DistributedSampler) or keeps_its_place(one)
        if is_shard and getattr(one, "num_replicas", 1) > 1:
            raise ValueError(
                f"{type(one).__name__} gives one rank's shard already, so sharded() would leave "
                "most samples out. Pass it to the loader as it is."
            )
    if not isinstance(sampler, Iterable):
        raise TypeError(f"sampler={sampler!r:.80} cannot be iterated: pass a sampler")
    return SharedSampler(sampler, num_replicas, rank, seed)


class SharedSampler(RankSampler, Distributed):
    """What `sharded` returns."""

    def __init__(self, whole: Any, num_replicas: int | None, rank: int | None, seed: int) -> None:
        super().__init__(rank, num_replicas, seed)
        self.whole, self.has_own_place = whole, (rank, num_replicas) != (None, None)

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        for one in with_inner(self.whole):
            if hasattr(one, "set_epoch"):
                one.set_epoch(epoch)

    def plan(self, world: World, width: int | None, drop_last: bool, seed: int) -> "SharedPlan":
        """Without a `width`, it yields batches."""
        return SharedPlan(self.whole, width, drop_last, self.seed + seed, world.rank, world.size)

    def __iter__(self) -> Iterator[Any]:
        plan = self.plan(self.world, self.world.size, False, 0)
        return (own[0] for _, own, *_ in plan.shares(self.epoch, 0))

    def __len__(self) -> int:
        return ceil_div(length_of(self.whole), self.world.size)


@dataclass(frozen=True, eq=False)
class SharedPlan:
    """Positions count the whole sampler's indices, or its batches."""

    source: Iterable[Any]
    width: int | None  # a step's indices on all ranks; None where the source yields batches
    drop_last: bool
    seed: int
    rank: int
    size: int

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        ordinal = 0  # of the step's first sample, where the source yields batches
        for position, own, whole, padding, last in self.shares(epoch, start):
            if self.width is None:
                before = ordinal + sum(len(one) for one in (whole * self.size)[: self.rank])
                ordinal += sum(map(len, whole))
                keys, spares = own[0], [key for batch in whole for key in batch]
                positions, padding = before + np.arange(len(keys)), padding * len(keys)
            else:
                keys, spares = own, whole
                positions = position + self.rank + self.size * np.arange(len(keys))
            if position >= start:
                indices = as_indices(keys)
                yield Step(
                    number=self.step_at(position),
                    positions=positions,
                    indices=positions if indices is None else indices,
                    padding=padding,
                    end=position + len(whole),
                    last=last,
                    spares=as_indices(spares),
                    keys=keys if indices is None else None,
                )

    def shares(
        self, epoch: int, start: int
    ) -> Iterator[tuple[int, list[Any], list[Any], int, bool]]:
        """Each step's position, this rank's items, all ranks', whether this rank's last is padding,
        and whether it is the last. What lies before `start` comes as steps of one item."""
        if start and epoch:
            check_repeatable(self.source, lambda: self._items(epoch))
        items, width = self._items(epoch), self.width or self.size
        for position, item in enumerate(itertools.islice(items, start)):
            if self.width is None:
                yield position, [item], [item], 0, False
        position, whole = start, list(itertools.islice(items, width))
        if not whole and not start:
            refuse_used_up(self.source, epoch)
        least = width if self.drop_last else 1
        while len(whole) >= least:
            following = list(itertools.islice(items, width))
            end = width if len(whole) == width else ceil_div(len(whole), self.size) * self.size
            slots = range(self.rank, end, self.size)
            own = [whole[slot % len(whole)] for slot in slots]
            yield position, own, whole, int(slots[-1] >= len(whole)), len(following) < least
            position, whole = position + len(whole), following

    def step_count(self, start: int) -> int:
        left, width = max(0, length_of(self.source) - start), self.width or self.size
        return left // width if self.drop_last else ceil_div(left, width)

    def step_at(self, position: int) -> int:
        return ceil_div(position, self.width or self.size)

    def sample_count(self) -> int:
        steps = itertools.islice(self.steps(0, 0), self.step_count(0))
        return sum(len(step.indices) for step in steps)

    def _items(self, epoch: int) -> Iterator[Any]:
        key = derive(Purpose.SAMPLER, self.seed, epoch, 0)
        # Its own generators too, whatever each rank has seeded them with.
        return read_items(self.source, self.width is None, key, own_generators(self.source), key)
