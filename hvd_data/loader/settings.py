"""Checking a loader's arguments, and making a schedule of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
)

from hvd_data.arguments import whole_number
from hvd_data.datasets.composed.stored import block_order, prefers_blocks
from hvd_data.order.orders import Order, Sequential, Shuffled, Weighted
from hvd_data.order.plan import Plan, known_step_count
from hvd_data.order.strided import Tail
from hvd_data.order.substitutes import Substitutes
from hvd_data.runtime.world import World, job_world, resolve_world
from hvd_data.samplers import (
    ClassStratifiedSampler,
    DistributedEvalSampler,
    GroupedBatchSampler,
    MixtureSampler,
    ShardedSampler,
)
from hvd_data.samplers.base import RankSampler
from hvd_data.samplers.classes import class_labels
from hvd_data.samplers.foreign import keeps_its_place
from hvd_data.samplers.schedules import (
    ForeignSchedule,
    GroupedSchedule,
    OwnSchedule,
    SamplerSchedule,
    Schedule,
    StrataSchedule,
)

_INDEX_SAMPLERS = (ShardedSampler, DistributedEvalSampler, MixtureSampler)
MODES = ("train", "val", "test", "demo", "eval")


@dataclass(frozen=True)
class Settings:
    """The arguments of `Loader` that decide what is read, as the user gave them."""

    dataset: Any
    batch_size: int | None
    global_batch_size: int | None
    mode: str
    shuffle: bool | str | None
    drop_last: bool
    shard: bool | None
    pad: bool
    weights: Any
    sampler: Any
    batch_sampler: Any
    seed: int
    world: World | None

    @property
    def training(self) -> bool:
        return self.mode == "train"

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
        if self.shard is not None:
            return self.shard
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

    def schedule(self) -> Schedule:
        batch_size = self.global_batch_size or self.batch_size or 1
        if self.source is not None:
            return self._schedule_of_sampler(int(batch_size))
        world = (self.world or job_world()) if self.sharded else World()
        tail = Tail.PAD if self.training or self.pad else Tail.EXACT
        order: Order = Sequential()
        allowed = None
        if self.weights is not None:
            weights = _sample_weights(self.weights, self.dataset)
            order, allowed = Weighted(weights, self.seed), np.flatnonzero(weights)
        elif self.training if self.shuffle is None else self.shuffle:
            by_default = self.shuffle != "full" and prefers_blocks(self.dataset)
            by_blocks = self.shuffle == "blocks" or by_default
            order = block_order(self.dataset, self.seed) if by_blocks else Shuffled(self.seed)
        return OwnSchedule(
            self.dataset,
            world,
            order,
            Tail.DROP if self.drop_last else tail,
            int(batch_size),
            batch_is_global=self.global_batch_size is not None,
            substitutes=Substitutes(allowed=allowed),
        )

    def checked_plan(self, schedule: Schedule) -> Plan:
        plan = schedule.plan()
        if self.training and known_step_count(plan) == 0 and not keeps_its_place(self.index_source):
            cure = "Lower the batch size, or pass drop_last=False."
            raise ValueError(
                f"The training loader has no steps: the dataset has {len(self.dataset)} "
                f"samples for {schedule.world.size} rank(s) ({schedule.batching}). "
                + (cure if self.drop_last else "Check the dataset and the sampler.")
            )
        return plan

    def _schedule_of_sampler(self, batch_size: int) -> Schedule:
        source, world = self.source, self._world_of_sampler()
        kind = type(source)
        if kind in (ClassStratifiedSampler, GroupedBatchSampler):
            if self.sampler is not None:
                raise ValueError(f"{kind.__name__} yields batches: pass it as batch_sampler=")
            stratified = kind is ClassStratifiedSampler
            if (count := len(source.members.labels)) != len(self.dataset):
                raise ValueError(
                    f"batch_sampler has {count} {'labels' if stratified else 'entries in groups'}, "
                    f"but the dataset has {len(self.dataset)} samples. Build the sampler with one "
                    "for each sample of the loader's dataset."
                )
            return (StrataSchedule if stratified else GroupedSchedule)(source, world)
        if kind is MixtureSampler and len(source.dataset) != len(self.dataset):
            raise ValueError(
                f"The MixtureSampler is over {len(source.dataset)} samples, but the dataset has "
                f"{len(self.dataset)}. Give both the same ConcatDataset."
            )
        uneven = kind is DistributedEvalSampler and self.drop_last
        own = self.sampler is not None and kind in _INDEX_SAMPLERS
        if own and len(source.dataset) == len(self.dataset) and not uneven:
            return SamplerSchedule(source, world, batch_size, self.drop_last)
        size = None if self.sampler is None else batch_size
        return ForeignSchedule(source, world, size, self.drop_last, self.training, self.seed)

    def _world_of_sampler(self) -> World:
        source = self.index_source
        if isinstance(source, RankSampler):
            own = source.world
        elif isinstance(source, DistributedSampler):
            own = resolve_world(source.rank, source.num_replicas)
        else:
            return (self.world or job_world()) if self.sharded else World()
        given = self.world if self.sharded else World()
        if given is not None and (given.rank, given.size) != (own.rank, own.size):
            setting = f"world={given!r}" if self.sharded else "shard=False"
            raise ValueError(
                f"The sampler is for rank {own.rank} of {own.size}, which contradicts {setting}. "
                "Give the sampler the same rank and size, or leave that argument out."
            )
        return given or own

    def _check(self) -> None:
        _check_dataset(self.dataset)
        if self.mode not in MODES:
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
        chooses_samples = ("global_batch_size", "shuffle", "weights", "pad")
        self._exclude("batch_size", "global_batch_size")
        self._exclude("pad", "drop_last")
        self._exclude("sampler", *chooses_samples)
        self._exclude("batch_sampler", "sampler", "batch_size", "drop_last", *chooses_samples)

    def _exclude(self, name: str, *others: str) -> None:
        shown = {}
        for argument in (name, *others):
            value = getattr(self, argument)
            if value is not None and value is not False:
                simple = isinstance(value, int | str)
                shown[argument] = f"{argument}={repr(value) if simple else type(value).__name__}"
        if name in shown and len(shown) > 1:
            first, second, *_ = shown.values()
            raise ValueError(f"{first} and {second} exclude each other: pass only one of them")


def _check_dataset(dataset: Any) -> None:
    name = type(dataset).__name__
    if isinstance(dataset, IterableDataset):
        raise TypeError(
            f"{name} is an IterableDataset, whose samples cannot be reached by index, so it can "
            "be neither sharded exactly nor resumed. Use a dataset with __getitem__ and __len__."
        )
    if isinstance(dataset, str) or hasattr(dataset, "__fspath__"):
        raise TypeError(f"dataset={dataset!r} is a path: pass hvd_data.ImageFolder(path)")
    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
        raise TypeError(f"{name} is not a map-style dataset: give it __getitem__ and __len__")


def _sample_weights(weights: Any, dataset: Any) -> NDArray[np.float64]:
    if isinstance(weights, str):
        if weights != "balanced":
            raise ValueError(f'weights={weights!r}: pass "balanced", or one weight per sample')
        labels = class_labels(dataset)
        weights = (labels >= 0) / np.bincount(labels + 1)[labels + 1]
    if isinstance(weights, torch.Tensor):
        weights = weights.detach().cpu().double().numpy()
    values = np.asarray(weights, dtype=np.float64)
    if values.shape != (len(dataset),):
        raise ValueError(
            f"weights has shape {values.shape}, but the dataset has {len(dataset)} samples. Give "
            'one weight per sample, not per class, or weights="balanced".'
        )
    if (bad := np.flatnonzero(~np.isfinite(values) | (values < 0))).size:
        raise ValueError(f"weights[{bad[0]}] is {values[bad[0]]}: use finite weights, 0 or more")
    if not values.any():
        raise ValueError("All weights are 0: give at least one sample a weight above 0")
    return values
