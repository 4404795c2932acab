"""Steps whose samples, on all ranks, come from one group."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hvd_data.order.keys import Indices, Purpose, derive
from hvd_data.order.permutation import permute
from hvd_data.order.plan import Step, ceil_div
from hvd_data.order.strata import Members


@dataclass(frozen=True)
class GroupedPlan:
    """Shuffled groups, cut into steps, which are shuffled in turn. Positions count steps."""

    members: Members
    width: int
    drop_last: bool
    seed: int
    rank: int
    size: int

    @cached_property
    def _bounds(self) -> Indices:
        """Where each group's steps begin, before they are shuffled. (groups + 1,)"""
        short = 0 if self.drop_last else self.width - 1
        return np.concatenate([[0], np.cumsum((self.members.sizes + short) // self.width)])

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        count = self.step_count(0)
        for number in range(start, count):
            key = derive(Purpose.GROUPS, self.seed, epoch)
            unshuffled = int(permute(np.array([number]), count, key)[0])
            group = int(np.searchsorted(self._bounds, unshuffled, side="right")) - 1
            members = self.members.of_class(group)
            first = (unshuffled - int(self._bounds[group])) * self.width
            genuine = min(self.width, len(members) - first)
            end = self.width if genuine == self.width else ceil_div(genuine, self.size) * self.size
            slots = np.arange(self.rank, end, self.size, dtype=np.int64)
            yield Step(
                number=number,
                positions=number * self.width + slots,
                indices=members[permute(first + slots % genuine, len(members), derive(key, group))],
                padding=int(np.count_nonzero(slots >= genuine)),
                end=number + 1,
                last=number == count - 1,
            )

    def step_count(self, start: int) -> int:
        return max(0, int(self._bounds[-1]) - start)

    def step_at(self, position: int) -> int:
        return position

    def sample_count(self) -> int:
        whole, rest = np.divmod(self.members.sizes, self.width)
        short = 0 if self.drop_last else int((-(-rest // self.size)).sum())
        return int(whole.sum()) * len(range(self.rank, self.width, self.size)) + short
