"""Batches that hold the same number of images of each of a few classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hvd_data.order.keys import Indices, Purpose, derive
from hvd_data.order.permutation import permute
from hvd_data.order.plan import Step


class Members:
    """The samples of each class, from dense labels. A label of -1 belongs to no class."""

    def __init__(self, labels: Indices) -> None:
        self._by_class = np.argsort(labels, kind="stable").astype(np.int64)
        self._starts = np.cumsum(np.bincount(labels + 1, minlength=1))
        self.labels = labels

    def __len__(self) -> int:
        return len(self._starts) - 1

    @property
    def sizes(self) -> Indices:
        return np.diff(self._starts)

    def of_class(self, label: int) -> Indices:
        return self._by_class[self._starts[label] : self._starts[label + 1]]


@dataclass(frozen=True)
class Strata:
    """An epoch is `deals` rounds, each dealing the classes out anew. Positions count steps."""

    members: Members
    images_per_class: int
    classes_per_batch: int
    unique_classes: bool
    deals: int
    seed: int
    rank: int
    size: int

    @property
    def classes_per_step(self) -> int:
        return self.classes_per_batch * (self.size if self.unique_classes else 1)

    @property
    def _steps_per_deal(self) -> int:
        return len(self.members) // self.classes_per_step

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        count = self.step_count(0)
        batch = self.images_per_class * self.classes_per_batch
        for number in range(start, count):
            deal, turn = divmod(number, self._steps_per_deal)
            columns = [self._images(int(c), epoch, deal) for c in self._classes(epoch, deal, turn)]
            ordinals = np.arange(number * batch, (number + 1) * batch, dtype=np.int64)
            yield Step(
                number=number,
                positions=ordinals * self.size + self.rank,
                indices=np.stack(columns, axis=1).ravel(),  # a b c a b c
                padding=0,
                end=number + 1,
                last=number == count - 1,
            )

    def step_count(self, start: int) -> int:
        return max(0, self.deals * self._steps_per_deal - start)

    def step_at(self, position: int) -> int:
        return position

    def sample_count(self) -> int:
        return self.step_count(0) * self.images_per_class * self.classes_per_batch

    def _classes(self, epoch: int, deal: int, turn: int) -> Indices:
        """(classes_per_batch,)"""
        first = turn * self.classes_per_step
        if self.unique_classes:
            first += self.rank * self.classes_per_batch
        places = np.arange(first, first + self.classes_per_batch, dtype=np.int64)
        return permute(places, len(self.members), derive(Purpose.CLASSES, self.seed, epoch, deal))

    def _images(self, label: int, epoch: int, deal: int) -> Indices:
        """Successive deals walk through a shuffle of the class, then start a new one."""
        members = self.members.of_class(label)
        seat, seats = (0, 1) if self.unique_classes else (self.rank, self.size)
        lap, draw = divmod(deal, max(1, len(members) // (self.images_per_class * seats)))
        first = (draw * seats + seat) * self.images_per_class
        places = np.arange(first, first + self.images_per_class, dtype=np.int64) % len(members)
        key = derive(Purpose.MEMBERS, self.seed, epoch, label, lap)
        return members[permute(places, len(members), key)]
