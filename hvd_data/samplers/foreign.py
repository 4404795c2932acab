"""A plan over somebody else's sampler, which can only be read from its start."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from hvd_data.order.keys import Indices, Purpose, derive
from hvd_data.order.plan import Step, ceil_div
from hvd_data.samplers.epoch_calls import called_by_loader
from hvd_data.seeding import generators_kept, seed_generators

_INDICES_AT_ONCE = 1 << 21
_NOTHING = np.empty(0, dtype=np.int64)
# These know no rank, so they need a seed that does. Any other sampler may cut its shard from a
# shuffle that all ranks must share.
_RANKLESS = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)


def keeps_its_place(sampler: Any) -> bool:
    """Whether it is Horovod's `ElasticSampler`, which yields what is left of its own epoch."""
    return hasattr(sampler, "record_batch") and hasattr(sampler, "processed_num")


@dataclass(frozen=True, eq=False)
class ForeignPlan:
    """Positions count this rank's indices or, for a batch sampler, its batches."""

    source: Iterable[Any]
    batch_size: int | None  # None where the source yields batches
    drop_last: bool
    training: bool
    seed: int
    rank: int
    size: int

    def steps(self, epoch: int, start: int) -> Iterator[Step]:
        batches = self._batches(epoch, start if self.batch_size else 0)
        position, ordinal = (start, start) if self.batch_size else (0, 0)
        previous, current = _NOTHING, next(batches, None)
        may_be_spent = keeps_its_place(getattr(self.source, "sampler", self.source))
        if current is None and start == 0 and self.training and not may_be_spent:
            raise ValueError(
                f"{type(self.source).__name__} gave no batch in epoch {epoch}. If it is an "
                "iterator, it is used up: pass something that can be iterated anew each epoch."
            )
        while current is not None:
            following = next(batches, None)
            end = position + (self.batch_size or 1)
            if position >= start:
                ordinals = np.arange(ordinal, ordinal + len(current), dtype=np.int64)
                neighbours = (previous, current, _NOTHING if following is None else following)
                yield Step(
                    number=self.step_at(position),
                    positions=ordinals * self.size + self.rank,
                    indices=current,
                    padding=0,
                    end=end,
                    # Evaluation shards may end in different steps, and states must be equal.
                    last=following is None and self.training,
                    # The rest of the dataset may be another split.
                    spares=np.concatenate(neighbours),
                )
            position, ordinal = end, ordinal + len(current)
            previous, current = current, following

    def step_count(self, start: int) -> int:
        left = max(0, len(self.source) - start)  # type: ignore[arg-type]
        return left // (self.batch_size or 1) if self.drop_last else self.step_at(left)

    def step_at(self, position: int) -> int:
        return ceil_div(position, self.batch_size or 1)

    def sample_count(self) -> int:
        return sum(map(len, itertools.islice(self._batches(0, 0), self.step_count(0))))

    def _batches(self, epoch: int, skipped: int) -> Iterator[Indices]:
        items = itertools.islice(self._items(epoch), skipped, None)
        if self.batch_size is None:
            yield from items
            return
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield self._checked(batch)

    def _items(self, epoch: int) -> Iterator[Any]:
        """Read the whole source at once, so that a later pass or `set_epoch` cannot disturb this
        one, but in bounded pieces, since it may be vast or have no end."""
        own_rank = self.rank if isinstance(self.source, _RANKLESS) else 0
        key = derive(Purpose.SAMPLER, self.seed, epoch, own_rank)
        items = None
        for piece_number in itertools.count():
            with generators_kept(), called_by_loader():
                seed_generators(derive(key, piece_number))
                items = iter(self.source) if items is None else items
                piece = self._piece(items)
            if not piece:
                return
            yield from piece

    def _piece(self, items: Iterator[Any]) -> list[Any]:
        room = _INDICES_AT_ONCE if isinstance(self.source, Sized) else _INDICES_AT_ONCE >> 8
        if self.batch_size:
            return list(itertools.islice(items, room))
        batches = []
        for batch in map(self._checked, items):
            if not len(batch):
                raise ValueError(f"{type(self.source).__name__} yielded an empty batch: omit those")
            batches.append(batch)
            room -= len(batch)
            if room <= 0:
                break
        return batches

    def _checked(self, batch: Any) -> Indices:
        try:
            indices = np.array(batch if isinstance(batch, Sized) else list(batch))
        except (TypeError, ValueError):
            indices = np.array(None)
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            shown = batch[0] if self.batch_size else batch
            raise TypeError(
                f"{type(self.source).__name__} yielded {shown!r:.80}. A sampler= must yield whole "
                "numbers, and a batch_sampler= lists of them."
            )
        return indices.astype(np.int64, copy=False)
