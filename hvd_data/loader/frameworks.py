"""What Lightning, Fabric and accelerate do to a `DataLoader`, and how a loader answers.

None of them is imported or changed. The private names that are read here are pinned by
tests/frameworks.
"""

import functools
import gc
import sys
import warnings
import weakref
from dataclasses import dataclass
from typing import Any

from torch.utils.data import BatchSampler

from hvd_data.loader.cursor import Cursor
from hvd_data.samplers import GroupedBatchSampler

_FABRIC_WRAPPERS = ("lightning.fabric.wrappers", "lightning_fabric.wrappers")
_SHARDING_WRAPPERS = ("DistributedSamplerWrapper", "UnrepeatedDistributedSamplerWrapper")

# accelerate's prepare() asks for this attribute before it does anything to a loader.
ASKED_BY_PREPARE = "_is_accelerate_prepared"
PREPARE_REFUSAL = (
    "accelerate's prepare() would replace this Loader with a stock DataLoader, and shard its shard "
    "again. Leave the loader out of prepare(), and call "
    "`accelerator.register_for_checkpointing(loader)`. Use loader.gather() in place of "
    "gather_for_metrics(), and move the batches to accelerator.device."
)

# In which to find the loader that Lightning is copying.
loaders: "weakref.WeakSet[Any]" = weakref.WeakSet()


@dataclass(frozen=True)
class Rebuilding:
    """Lightning is calling a loader's class again, with samplers of its own around ours."""

    original: Any  # None where its arguments are lost, or Lightning is to shard a user's sampler
    shards: bool  # whether it wanted a shard of a loader that has none
    batches: Any  # what its batch sampler wraps, if it is predicting
    index_keeper: Any  # that batch sampler, in which prediction writers look up indices

    @classmethod
    def behind(cls, dataset: Any, keywords: dict[str, Any]) -> "Rebuilding | None":
        keeper: Any = keywords.get("batch_sampler")
        sampler: Any = keywords.get("sampler")
        batches = None
        if _is_lightnings(keeper, "_IndexBatchSamplerWrapper"):
            batches = keeper._batch_sampler
            sampler = getattr(batches, "copied_from", getattr(batches, "sampler", None))
        else:
            keeper = None
        if shards := _is_lightnings(sampler, *_SHARDING_WRAPPERS):
            sampler = sampler.dataset._sampler
        if keeper is None and not shards:
            return None
        copied = (
            loader
            for loader in loaders
            if loader.dataset is dataset
            and (loader.sampler is sampler or loader.batch_sampler is batches)
            and (not shards or loader._parts.settings.source is None)
        )
        original = next(copied, None)
        return (
            None if original is None and keeper is None else cls(original, shards, batches, keeper)
        )

    def keywords(self, given: dict[str, Any]) -> dict[str, Any]:
        """What the loader is built with, apart from its dataset."""
        if self.original is None:
            return {**given, "batch_size": None, "batch_sampler": self.batches}
        keywords = dict(self.original._arguments)
        if self.shards:
            keywords["shard"] = True
        if self.index_keeper is not None:  # a prediction drops nothing
            keywords["drop_last"] = False
            batches = keywords.get("batch_sampler")
            if type(batches) is BatchSampler:
                keywords["batch_sampler"] = BatchSampler(batches.sampler, batches.batch_size, False)
            elif isinstance(batches, GroupedBatchSampler):
                keywords["batch_sampler"] = self.batches
        return keywords


def only_seeds(worker_init_fn: Any) -> bool:
    """Whether it is Lightning's, which `seed_everything(workers=True)` gives to every loader."""
    function = worker_init_fn.func if isinstance(worker_init_fn, functools.partial) else None
    module, name = (getattr(function, part, "") for part in ("__module__", "__name__"))
    return name == "pl_worker_init_function" and module.startswith("lightning")


def set_epoch_through_sampler(cursor: Cursor, epoch: int) -> None:
    """Frameworks call this too. Fabric counts passes from 0 in every run, resumed or not."""
    if epoch == 0 and cursor.training and not cursor.ignores_sampler:
        cursor.ignores_sampler = _is_in_fabric(cursor)
    if cursor.ignores_sampler:
        return
    loaded, is_untouched, mark = cursor.loaded, cursor.is_just_loaded, cursor.mark
    cursor.set_epoch(epoch)
    if loaded is None or not cursor.training:
        return
    if is_untouched and epoch < loaded.epoch and (epoch + 1 < loaded.epoch or loaded.position):
        warnings.warn(
            f"sampler.set_epoch({epoch}) discards the state that was just loaded, which is in "
            f"epoch {loaded.epoch}. To resume, count the epochs from loader.epoch. To go back on "
            "purpose, call loader.set_epoch().",
            stacklevel=3,
        )
    elif loaded.ended and not mark.ended and epoch == mark.epoch + 1 == loaded.epoch + 2:
        warnings.warn(
            f"The resumed run has skipped epoch {mark.epoch}. Lightning does that to any "
            "loader when a Trainer with max_steps resumes a checkpoint from an epoch's end. Use "
            "max_epochs alone, or save with ModelCheckpoint(every_n_train_steps=...).",
            stacklevel=3,
        )


def _is_in_fabric(cursor: Cursor) -> bool:
    """Fabric's wrapper leaves no mark on the loader, so it is looked for: once in a run."""
    kinds = [getattr(sys.modules.get(name), "_FabricDataLoader", None) for name in _FABRIC_WRAPPERS]
    if not (found := set(filter(None, kinds))):
        return False
    wrappers = (value for value in gc.get_referrers(*found) if type(value) in found)
    return any(getattr(vars(w).get("_parts"), "cursor", None) is cursor for w in wrappers)


def _is_lightnings(value: Any, *names: str) -> bool:
    return type(value).__name__ in names and "lightning" in type(value).__module__
