"""Cutting one global order into steps, and dealing each step out to the ranks."""

from collections.abc import Iterator
from dataclasses import dataclass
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
            shares = [self._share(start + offset * self.width) for offset in offsets]
            arrays = [np.arange(s.start, s.stop, s.step, dtype=np.int64) for s in shares]
            found = self.order.at(np.concatenate(arrays) % self.length, self.length, epoch)
            pieces = np.split(found, np.cumsum([len(share) for share in shares[:-1]], dtype=int))
            for offset, positions, indices in zip(offsets, arrays, pieces, strict=True):
                end = start + (offset + 1) * self.width
                yield Step(
                    number=first_number + offset,
                    positions=positions,
                    indices=indices,
                    padding=int(np.count_nonzero(positions >= self.length)),
                    end=min(end, self.length),
                    last=offset == count - 1 if self.tail is Tail.DROP else end >= self.stop,
                )

    def step_count(self, start: int) -> int:
        whole, rest = divmod(max(0, self.stop - start), self.width)
        return whole + bool(self._tail_share(rest))

    def step_at(self, position: int) -> int:
        # From the end, so that a pass resumed at another batch size ends on the last number.
        left = max(0, self.stop - position)
        if self.tail is Tail.DROP:
            return self.stop // self.width - left // self.width
        return ceil_div(self.stop, self.width) - ceil_div(left, self.width)

    def sample_count(self) -> int:
        whole, rest = divmod(self.stop, self.width)
        return whole * len(range(self.rank, self.width, self.size)) + self._tail_share(rest)

    def _share(self, start: int) -> range:
        """This rank's positions in the stretch that begins at `start`."""
        rest = self.stop - start
        if rest >= self.width:
            return range(start + self.rank, start + self.width, self.size)
        return range(start + self.rank, start + self._tail_share(rest) * self.size, self.size)

    def _tail_share(self, rest: int) -> int:
        if self.tail is Tail.DROP:
            return 0
        if self.tail is Tail.PAD:
            return ceil_div(rest, self.size)
        return len(range(self.rank, rest, self.size))
