"""Batches of samples of like length, each within a budget of samples times the longest."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hvd_data.order.keys import Indices, Purpose, derive
from hvd_data.order.permutation import permute
from hvd_data.order.plan import Step, ceil_div
from hvd_data.order.strata import Members

# Saved states rely on these numbers.
_BUCKET_PERCENT = 4  # by which a bucket's longest sample may exceed its shortest
_SHORTEST_PERCENT = 86  # of a batch's first bucket: shorter ones begin another batch
_COST_PERCENT = 20  # by which batches of like cost may differ
_SHORT_RUN, _LONG_RUN = 12, 48  # batches of like cost in a row; common world sizes divide these
_RUNS_FOR_LONG = 32


class LengthBatches:
    """The samples lie in a row of buckets, from long to short, and each batch is a stretch of it.

    An epoch shuffles within each bucket, so every epoch has equally many batches.
    """

    def __init__(self, lengths: Indices, budget: int, most: int) -> None:
        tiers = _tiers(lengths, _BUCKET_PERCENT)
        is_used = np.bincount(tiers)[::-1] > 0
        self.members = Members((np.cumsum(is_used) - 1)[::-1][tiers])
        self._starts = np.concatenate([[0], np.cumsum(self.members.sizes)])
        buckets = map(self.members.of_class, range(len(self.members)))
        longest = np.array([max(lengths[bucket].max(), 1) for bucket in buckets])
        self._bounds = _cut(self._starts, longest, np.minimum(budget // longest, most))
        first_buckets = np.searchsorted(self._starts, self._bounds[:-1], side="right") - 1
        self.sizes = np.diff(self._bounds)
        self._cost_tiers = _tiers(
            budget * 8 // (self.sizes * longest[first_buckets]), _COST_PERCENT
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def order(self, key: int) -> Indices:
        """The batches' numbers, shuffled so that neighbours cost about the same."""
        count = len(self)
        shuffled = permute(np.arange(count), count, derive(key, 0))
        by_cost = shuffled[np.argsort(self._cost_tiers[shuffled], kind="stable")]
        run = _LONG_RUN if count >= _LONG_RUN * _RUNS_FOR_LONG else _SHORT_RUN
        runs = count // run
        whole = by_cost[: runs * run].reshape(runs, run)
        whole = whole[permute(np.arange(runs), runs, derive(key, 1))]
        return np.concatenate([whole.ravel(), by_cost[runs * run :]])

    def batch(self, number: int, key: int) -> tuple[Indices, Indices]:
        """Its places in the row, and the samples that are there in this epoch."""
        start, end = self._bounds[number : number + 2].tolist()
        pieces = []
        for bucket in itertools.count(int(np.searchsorted(self._starts, start, side="right")) - 1):
            if (first := int(self._starts[bucket])) >= end:
                break
            members = self.members.of_class(bucket)
            places = np.arange(max(start - first, 0), min(end - first, len(members)))
            pieces.append(members[permute(places, len(members), derive(key, 2, bucket))])
        return np.arange(start, end), np.concatenate(pieces)


@dataclass(frozen=True)
class LengthPlan:
    """Each step is the next `size` batches. Positions count the batches of all ranks."""

    batches: LengthBatches
    seed: int
    rank: int
    size: int

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        key, count = derive(Purpose.LENGTHS, self.seed, epoch), len(self.batches)
        order = self.batches.order(key)
        for first in range(start, count, self.size):
            own = first + self.rank
            # Past the end, a rank repeats a batch of this step.
            number = order[own if own < count else first + self.rank % (count - first)]
            positions, indices = self.batches.batch(int(number), key)
            yield Step(
                number=self.step_at(first),
                positions=positions,
                indices=indices,
                padding=len(indices) * (own >= count),
                end=min(first + self.size, count),
                last=first + self.size >= count,
            )

    def step_count(self, start: int) -> int:
        return ceil_div(max(0, len(self.batches) - start), self.size)

    def step_at(self, position: int) -> int:
        return self.step_count(0) - self.step_count(position)

    def sample_count(self) -> int:
        return sum(len(step.indices) for step in self.steps(0, 0))


def _tiers(values: Indices, percent: int) -> Indices:
    """Each value's step on a ladder whose steps grow by so much. Whole numbers keep it portable."""
    edges, largest = [1], int(values.max())
    while edges[-1] <= largest:
        edges.append(edges[-1] + max(1, edges[-1] * percent // 100))
    return np.searchsorted(edges, values, side="right")


def _cut(starts: Indices, longest: Indices, capacities: Indices) -> Indices:
    """Where each batch begins in the row, and where the last one ends."""
    pieces, place = [], 0
    for bucket, capacity in enumerate(capacities.tolist()):
        if place < starts[bucket + 1]:
            pieces.append(np.arange(place, starts[bucket + 1], capacity))
            alike = np.count_nonzero(longest * 100 >= longest[bucket] * _SHORTEST_PERCENT)
            place = min(int(pieces[-1][-1]) + capacity, int(starts[alike]))
    return np.concatenate([*pieces, starts[-1:]])
