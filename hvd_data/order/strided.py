"""Cutting one global order into steps, and dealing each step out to the ranks."""

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from hvd_data.order.orders import Order
from hvd_data.order.plan import Step, ceil_div

_SAMPLES_PER_LOOKUP = 4096  # NumPy's cost is per call, so several steps share one


class Tail(Enum):
    """What becomes of a last stretch that is short."""

    DROP = "dropped"
    PAD = "padded"
    EXACT = "exact"


@dataclass(frozen=True)
class StridedPlan:
    """Each step is the next `width` positions, and rank r takes every `size`-th from the r-th."""

    order: Order
    length: int
    width: int
    rank: int
    size: int
    tail: Tail
    stop: int  # where the epoch ends: `length`, unless a sampler has cut or padded it

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        count, first_number = self.step_count(start), self.step_at(start)
        steps_per_lookup = max(1, _SAMPLES_PER_LOOKUP * self.size // self.width)
        for first in range(0, count, steps_per_lookup):
            offsets = range(first, min(first + steps_per_lookup, count))
            bounds = [self._bound(start, offset) for offset in range(first, offsets.stop + 1)]
            shares = list(itertools.starmap(self._share, itertools.pairwise(bounds)))
            arrays = [np.arange(s.start, s.stop, s.step, dtype=np.int64) for s in shares]
            found = self.order.at(np.concatenate(arrays) % self.length, self.length, epoch)
            pieces = np.split(found, np.cumsum([len(share) for share in shares[:-1]], dtype=int))
            for offset, end, share, positions, indices in zip(
                offsets, bounds[1:], shares, arrays, pieces, strict=True
            ):
                yield Step(
                    number=first_number + offset,
                    positions=positions,
                    indices=indices,
                    padding=len(share) - bisect.bisect_left(share, self.length),
                    end=min(end, self.length),
                    last=offset == count - 1 if self.tail is Tail.DROP else end >= self.stop,
                )

    def step_count(self, start: int) -> int:
        whole, rest = divmod(max(0, self.stop - start), self.width)
        return whole + bool(self._tail_share(rest) or self._is_recut(start))

    def has_equal_steps(self, start: int) -> bool:
        """On all ranks."""
        counts = {replace(self, rank=rank).step_count(start) for rank in (0, self.size - 1)}
        return len(counts) == 1

    def step_at(self, position: int) -> int:
        # From the end, so that a pass resumed at another batch size ends on the last number.
        left = max(0, self.stop - position)
        if self.tail is Tail.DROP:
            return self.stop // self.width - left // self.width
        return ceil_div(self.stop, self.width) - ceil_div(left, self.width)

    def sample_count(self) -> int:
        whole, rest = divmod(self.stop, self.width)
        # Recutting moves no sample to another rank, unless some rank has batches of one.
        plain = max(0, whole - self.size) if self._is_recut(0) else whole
        bounds = [self._bound(0, number) for number in range(plain, whole + 1 + bool(rest))]
        last = sum(len(self._share(*pair)) for pair in itertools.pairwise(bounds))
        return plain * len(range(self.rank, self.width, self.size)) + last

    def _is_recut(self, start: int) -> bool:
        """Whether an exact last step would leave a rank without a sample, and need not."""
        whole, rest = divmod(max(0, self.stop - start), self.width)
        has_enough = self.stop - start >= (whole + 1) * self.size
        return self.tail is Tail.EXACT and 0 < rest < self.size and has_enough

    def _bound(self, start: int, number: int) -> int:
        """Where that step of a pass from `start` begins."""
        plain = start + number * self.width
        whole = (self.stop - start) // self.width
        if number > whole or not self._is_recut(start):
            return plain
        if self.width >= 2 * self.size:  # each rank keeps its last sample but one for the last step
            return plain - self.size if number == whole else plain
        return min(plain, self.stop - (whole + 1 - number) * self.size)

    def _share(self, start: int, end: int) -> range:
        """This rank's positions in that stretch."""
        if end <= self.stop:
            return range(start + self.rank, end, self.size)
        own = self._tail_share(self.stop - start)
        return range(start + self.rank, start + own * self.size, self.size)

    def _tail_share(self, rest: int) -> int:
        if self.tail is Tail.DROP:
            return 0
        if self.tail is Tail.PAD:
            return ceil_div(rest, self.size)
        return len(range(self.rank, rest, self.size))
