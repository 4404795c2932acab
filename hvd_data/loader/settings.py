"""The arguments of a loader that decide what is read, and their checks."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from inspect import signature
from typing import Any

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

from hvd_data.arguments import whole_number
from hvd_data.runtime.world import World
from hvd_data.samplers import MixtureSampler

MODES = ("train", "val", "test", "demo", "eval")


class _Default(int):
    """Tells a batch size that was left out from a 1 that was given."""


ONE = _Default(1)


@dataclass(frozen=True)
class Settings:
    """As the user gave them."""

    dataset: Any
    batch_size: int | None
    global_batch_size: int | None
    mode: str | None
    shuffle: bool | str | None
    drop_last: bool
    shard: bool | None
    presharded: bool
    pad: bool
    weights: Any
    sampler: Any
    batch_sampler: Any
    seed: int | None
    world: World | None

    @property
    def training(self) -> bool:
        return self.mode in (None, "train")

    @property
    def is_iterable(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    @property
    def shuffles(self) -> bool:
        return self.training if self.shuffle is None else bool(self.shuffle)

    @property
    def may_be_evaluation(self) -> bool:
        """Whether it reads as torch's `DataLoader(val_set, shuffle=False)` does."""
        return self.mode is None and not self.shuffles and self.source is None

    @property
    def is_batched(self) -> bool:
        sizes = self.batch_size, self.global_batch_size, self.batch_sampler
        return any(one is not None for one in sizes)

    @property
    def fills_slots(self) -> bool:
        """Whether an unreadable sample is replaced, and not left out."""
        return self.training or self.pad

    @property
    def source(self) -> Any:
        return self.batch_sampler if self.sampler is None else self.sampler

    @property
    def index_source(self) -> Any:
        """The sampler, or the one that a batch sampler wraps."""
        return getattr(self.source, "sampler", self.source)

    @property
    def sharded(self) -> bool:
        if self.presharded or self.shard is not None:
            return self.presharded or bool(self.shard)
        gives_all = isinstance(self.index_source, SequentialSampler | RandomSampler | None)
        return self.training or not gives_all

    @property
    def pads_unmarked(self) -> bool:
        """Whether a foreign sampler's index that comes to a second rank is padding."""
        source = self.index_source
        repeats = isinstance(source, MixtureSampler) or getattr(source, "repeats", 1) != 1
        return not self.training or (isinstance(source, DistributedSampler) and not repeats)

    def checked(self) -> "Settings":
        """With torch's `BatchSampler` taken apart, so that its states resume at any batch size."""
        self._check()
        batches = self.batch_sampler
        if type(batches) is not BatchSampler:
            return self
        parts = {name: getattr(batches, name) for name in ("sampler", "batch_size", "drop_last")}
        return replace(self, batch_sampler=None, **parts)

    def check_in(self, world: World) -> None:
        """Before each pass, since the job's process group may start after the loader is built."""
        if self.may_be_evaluation and self.shard is None and world.size > 1 and not self.presharded:
            raise ValueError(
                f"shuffle=False on {world.size} ranks: is this loader for evaluation? Pass "
                'mode="val" to give every rank the whole set (with shard=True, an exact share of '
                'it), or mode="train" for a padded training shard in order.'
            )

    def _check(self) -> None:
        if self.is_iterable:
            self._check_stream()
        else:
            _check_dataset(self.dataset)
        if self.presharded and self.shard is False:
            raise ValueError("presharded=True and shard=False exclude each other: pass one of them")
        self._exclude("presharded", "global_batch_size")
        if self.mode is not None and self.mode not in MODES:
            raise ValueError(f"mode={self.mode!r} is unknown: use one of {', '.join(MODES)}")
        if isinstance(self.shuffle, str) and self.shuffle not in ("blocks", "full"):
            raise ValueError(f'shuffle={self.shuffle!r}: pass True, False, "blocks" or "full"')
        if self.weights is not None and self.shuffle == "blocks":
            raise ValueError('weights= draws at random, so it excludes shuffle="blocks": drop one')
        if self.world is not None and not isinstance(self.world, World):
            raise TypeError(f"world={self.world!r}: pass hvd_data.init() or a World(rank, size)")
        for name in ("batch_size", "global_batch_size"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 1)
        if self.pad and not self.sharded and not self.training:
            raise ValueError("pad=True evens out shards: add shard=True, or leave pad out")
        if self.weights is not None and self.shuffle is not None and not self.shuffle:
            raise ValueError("weights= draws at random, so it excludes shuffle=False: drop one")
        if self.weights is not None and not self.training:
            raise ValueError(f"weights= repeats samples, so it excludes mode={self.mode!r}")
        chooses_samples = ("shuffle", "weights", "pad")
        self._exclude("batch_size", "global_batch_size")
        self._exclude("pad", "drop_last")
        self._exclude("sampler", *chooses_samples)
        self._exclude(
            "batch_sampler", "sampler", "global_batch_size", "drop_last", *chooses_samples
        )
        if self.batch_size != 1:  # which torch lets pass
            self._exclude("batch_sampler", "batch_size")

    def _check_stream(self) -> None:
        for name in ("shuffle", "sampler", "batch_sampler", "weights", "global_batch_size"):
            if (value := getattr(self, name)) is not None and value is not False:
                raise ValueError(
                    f"{type(self.dataset).__name__} is a stream (an IterableDataset), which has "
                    f"its own order and no indices, so it excludes {name}=. Shuffle or mix inside "
                    "it, and pass batch_size=."
                )

    def _exclude(self, name: str, *others: str) -> None:
        shown = {}
        for argument in (name, *others):
            value = getattr(self, argument)
            if value is not None and value is not False and value is not ONE:
                simple = isinstance(value, int | str)
                shown[argument] = f"{argument}={repr(value) if simple else type(value).__name__}"
        if name in shown and len(shown) > 1:
            first, second, *_ = shown.values()
            raise ValueError(f"{first} and {second} exclude each other: pass only one of them")


def check_keywords(keywords: Iterable[str], loader_class: type) -> None:
    """torch would refuse the unknown ones in its own name."""
    kinds: list[Any] = [loader_class, DataLoader]
    known = [name for kind in kinds for name in signature(kind.__init__).parameters]
    known.append("in_order")  # which an older torch lacks
    for name in (name for name in keywords if name not in known):
        cure = "".join(f" Did you mean {near}=?" for near in get_close_matches(name, known, 1))
        if name in ("transform", "target_transform", "cache"):
            cure = " Pass it to the dataset."
        raise TypeError(f"Loader takes no {name}=.{cure}")


def _check_dataset(dataset: Any) -> None:
    name = type(dataset).__name__
    if isinstance(dataset, str | os.PathLike):
        raise TypeError(f"dataset={dataset!r} is a path: pass hvd_data.ImageFolder(path)")
    if isinstance(dataset, DataLoader):
        raise TypeError(f"dataset is a {name}, which a Loader replaces: pass its .dataset")
    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
        raise TypeError(
            f"{name} is not a map-style dataset: give it __getitem__ and __len__. For a stream, "
            "subclass torch's IterableDataset, with an __iter__ that yields the samples."
        )
