"""The plan over somebody else's sampler that yields one rank's indices."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hvd_data.order.keys import Purpose, derive
from hvd_data.order.plan import Step, ceil_div
from hvd_data.samplers.foreign import (
    as_indices,
    keeps_its_place,
    knows_no_rank,
    length_of,
    read_items,
    with_inner,
)
from hvd_data.seeding.own_generators import OwnGenerators

_INDICES_COMPARED = 64


@dataclass(frozen=True, eq=False)
class ForeignPlan:
    """Positions count this rank's indices or, for a batch sampler, its batches."""

    source: Iterable[Any]
    own: OwnGenerators
    batch_size: int | None  # None where the source yields batches
    drop_last: bool
    training: bool
    seed: int
    rank: int
    size: int

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        if start and epoch:
            check_repeatable(self.source, lambda: self._items(epoch))
        batches = self._batches(epoch, start if self.batch_size else 0)
        position, ordinal = (start, start) if self.batch_size else (0, 0)
        previous: list[Any] = []
        current = next(batches, None)
        if current is None and start == 0 and self.training:
            refuse_used_up(self.source, epoch)
        while current is not None:
            following = next(batches, None)
            end = position + (self.batch_size or 1)
            if position >= start:
                ordinals = np.arange(ordinal, ordinal + len(current), dtype=np.int64)
                positions, indices = ordinals * self.size + self.rank, as_indices(current)
                yield Step(
                    number=self.step_at(position),
                    positions=positions,
                    indices=positions if indices is None else indices,
                    padding=0,
                    end=end,
                    # Evaluation shards may end in different steps, and states must be equal.
                    last=following is None and self.training,
                    # The rest of the dataset may be another split.
                    spares=as_indices([*previous, *current, *(following or ())]),
                    keys=current if indices is None else None,
                )
            position, ordinal = end, ordinal + len(current)
            previous, current = current, following

    def step_count(self, start: int) -> int:
        left = max(0, length_of(self.source) - start)
        return left // (self.batch_size or 1) if self.drop_last else self.step_at(left)

    def step_at(self, position: int) -> int:
        return ceil_div(position, self.batch_size or 1)

    def sample_count(self) -> int:
        return sum(map(len, itertools.islice(self._batches(0, 0), self.step_count(0))))

    def _batches(self, epoch: int, skipped: int) -> Iterator[list[Any]]:
        items = itertools.islice(self._items(epoch), skipped, None)
        if self.batch_size is None:
            yield from items
            return
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def _items(self, epoch: int) -> Iterator[Any]:
        rank = self.rank if knows_no_rank(self.source) else 0
        key = derive(Purpose.SAMPLER, self.seed, epoch, rank)
        # The seed that the user gave the sampler's own generator still counts.
        own_key = derive(self.own.digest(), self.seed, epoch) if self.seed or epoch else None
        return read_items(self.source, self.batch_size is None, key, self.own, own_key)


def refuse_used_up(source: Any, epoch: int) -> None:
    if not keeps_its_place(with_inner(source)[0]):
        raise ValueError(
            f"{type(source).__name__} gave no batch in epoch {epoch}. If it is an iterator, it is "
            "used up: pass something that can be iterated anew each epoch."
        )


def check_repeatable(source: Any, items: Any) -> None:
    """Before indices are skipped: a sampler whose order depends on its past has lost that order."""
    if isinstance(source, Iterator) or hasattr(source, "set_epoch"):
        return
    first, second = (repr(list(itertools.islice(items(), _INDICES_COMPARED))) for _ in range(2))
    if first != second:
        raise ValueError(
            f"{type(source).__name__} gives another order each time that it is read with the same "
            "seeds, so it cannot go on in mid-epoch: samples would be lost and repeated. Have its "
            "__iter__ shuffle a copy and change nothing, or call set_epoch(loader.epoch + 1)."
        )
