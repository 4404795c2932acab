"""Reading somebody else's sampler, which can only be gone through from its start."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np
from torch.utils.data import RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from hvd_data.order.keys import Indices, derive
from hvd_data.samplers.epoch_calls import called_by_loader
from hvd_data.seeding import (
    generator_states,
    generators_kept,
    seed_generators,
    set_generator_states,
)
from hvd_data.seeding.own_generators import OwnGenerators

# The global generators are seeded anew after this many indices. Saved states rely on both numbers.
_SEEDED_EVERY, _SEEDED_EVERY_WITHOUT_LENGTH = 1 << 21, 1 << 13
_FIRST_READ, _LONGEST_READ = 64, 2048  # indices


def knows_no_rank(sampler: Any) -> bool:
    """Any other sampler may cut its shard from a shuffle that all ranks must share."""
    return isinstance(sampler, RandomSampler | SubsetRandomSampler | WeightedRandomSampler)


def keeps_its_place(sampler: Any) -> bool:
    """Whether it is Horovod's `ElasticSampler`, which yields what is left of its own epoch."""
    return hasattr(sampler, "record_batch") and hasattr(sampler, "processed_num")


def with_inner(source: Any) -> list[Any]:
    """The sampler that a batch sampler wraps, if any, and then the source itself."""
    return [one for one in (getattr(source, "sampler", None), source) if one is not None]


def own_generators(source: Any, dataset: Any = None) -> OwnGenerators:
    """Those to seed for each epoch. A sampler with a `set_epoch` sees to that itself."""
    counts_epochs = any(hasattr(one, "set_epoch") for one in with_inner(source))
    return OwnGenerators(None if counts_epochs else source, apart_from=dataset)


def length_of(source: Any) -> int:
    """A TypeError where it has none, whatever its `__len__` raises to say so."""
    try:
        return len(source)
    except (ValueError, NotImplementedError) as error:
        raise TypeError(f"{type(source).__name__} has no length: {error}") from error


def read_items(
    source: Iterable[Any], yields_batches: bool, key: int, own: OwnGenerators, own_key: int | None
) -> Iterator[Any]:
    """Its keys, or lists of them, a few at a time. It draws from generators that `key` has seeded,
    and that nothing else disturbs or notices. Without `own_key`, its own start as they stand."""
    piece = _SEEDED_EVERY if isinstance(source, Sized) else _SEEDED_EVERY_WITHOUT_LENGTH
    items, states, own_states = None, None, None
    pieces, left, wanted = itertools.count(), 0, _FIRST_READ
    while True:
        with generators_kept(), own.kept(), called_by_loader():
            if left <= 0:
                seed_generators(derive(key, next(pieces)))
                left = piece
            else:
                set_generator_states(states)
            if own_states is not None:
                own.set_states(own_states)
            elif own_key is not None:
                own.seed(own_key)
            items = iter(source) if items is None else items
            count = min(wanted, left)
            read = (
                _batches(source, items, count)
                if yields_batches
                else list(itertools.islice(items, count))
            )
            states, own_states = generator_states(), own.states()
        if not read:
            return
        left -= sum(map(len, read)) if yields_batches else len(read)
        wanted = min(2 * wanted, _LONGEST_READ)
        yield from read


def as_indices(keys: list[Any]) -> Indices | None:
    """None unless all are whole numbers."""
    try:
        if not any(getattr(key, "ndim", 0) or isinstance(key, bool) for key in keys[:1]):
            return np.fromiter(map(operator.index, keys), np.int64, len(keys))
    except (TypeError, OverflowError):
        pass
    return None


def _batches(source: Any, items: Iterator[Any], room: int) -> list[list[Any]]:
    batches = []
    for item in items:
        if isinstance(item, str) or not isinstance(item, Iterable) or getattr(item, "ndim", 1) == 0:
            raise TypeError(
                f"{type(source).__name__} yielded {item!r:.80}, and a batch_sampler= must yield "
                "lists of indices. Pass it as sampler=."
            )
        batches.append(list(item))  # now, since some samplers fill one list again and again
        if not batches[-1]:
            raise ValueError(f"{type(source).__name__} yielded an empty batch: omit those")
        if (room := room - len(batches[-1])) <= 0:
            break
    return batches
