"""Choosing what stands in for an unreadable sample."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hvd_data.order.keys import Indices, Purpose, derive
from hvd_data.order.permutation import permute
from hvd_data.order.strata import Members


@dataclass(frozen=True, eq=False)
class Substitutes:
    """Any sample, unless it must be of the same class or part, or one of `allowed`."""

    members: Members | None = None
    allowed: Indices | None = None
    part_ends: tuple[int, ...] = ()

    def candidates(
        self, index: int, key: int, length: int, spares: Indices | None
    ) -> Iterator[int]:
        """In an order that the sample's key sets, so it is the same at any world size."""
        pool: Indices | range | None = self.allowed if spares is None else np.unique(spares)
        if self.part_ends:
            part = bisect.bisect_right(self.part_ends, index)
            pool = range(self.part_ends[part - 1] if part else 0, self.part_ends[part])
        if self.members is not None:
            pool = self.members.of_class(int(self.members.labels[index]))
        count = length if pool is None else len(pool)
        for attempt in range(count):
            place = int(permute(np.array([attempt]), count, derive(Purpose.SUBSTITUTE, key))[0])
            candidate = place if pool is None else int(pool[place])
            if candidate != index:
                yield candidate
