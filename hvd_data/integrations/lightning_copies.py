"""Lightning calls a loader's class again, to shard it or to note what each prediction is of.

The private names that are read here are pinned by tests/integrations.
"""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch.utils.data import BatchSampler

from hvd_data.loader.loader import PlainLoader
from hvd_data.samplers import GroupedBatchSampler

_NAMES = list(inspect.signature(PlainLoader).parameters)
_SHARDING_WRAPPERS = ("DistributedSamplerWrapper", "UnrepeatedDistributedSamplerWrapper")


@dataclass(frozen=True)
class Copying:
    arguments: dict[str, Any]  # that the copy is built with
    original: Any  # None if it cannot be found
    index_keeper: Any  # Lightning's batch sampler, in which prediction writers look up indices

    @classmethod
    def behind(
        cls, arguments: tuple[Any, ...], keywords: dict[str, Any], loaders: Iterable[Any]
    ) -> "Copying | None":
        """None unless Lightning makes this call, with samplers of its own around the loader's."""
        given = dict(zip(_NAMES, arguments, strict=False), **keywords)
        keeper: Any = given.get("batch_sampler")
        wrapper: Any = given.get("sampler")
        batches = None
        if _is_lightnings(keeper, "_IndexBatchSamplerWrapper"):
            batches = keeper._batch_sampler
            wrapper = getattr(batches, "copied_from", getattr(batches, "sampler", None))
        else:
            keeper = None
        shards = _is_lightnings(wrapper, *_SHARDING_WRAPPERS)
        if keeper is None and not shards:
            return None
        sampler = wrapper.dataset._sampler if shards else wrapper
        copied = (
            one
            for one in loaders
            if one.dataset is given["dataset"]
            and (one.sampler is sampler or (batches is not None and one.batch_sampler is batches))
        )
        original = next(copied, None)
        if original is None or (shards and original._epochs.settings.source is not None):
            # The user's own sampler is Lightning's to shard.
            changes = {} if keeper is None else {"batch_size": None, "batch_sampler": batches}
            return cls({**given, **changes}, original, keeper)
        own = {**original._current_arguments(), **({"shard": True} if shards else {})}
        if keeper is not None:  # a prediction drops nothing
            own["drop_last"], theirs = False, own["batch_sampler"]
            if type(theirs) is BatchSampler:
                own["batch_sampler"] = BatchSampler(theirs.sampler, theirs.batch_size, False)
            elif isinstance(theirs, GroupedBatchSampler):
                own["batch_sampler"] = batches
        return cls(own, original, keeper)

    def hand_over_to(self, copy: Any) -> None:
        if self.original is not None:
            self.original._ran_last[0] = copy._epochs
            if copy._epochs.settled_seed is None:
                copy._epochs.settled_seed = self.original._epochs.settled_seed
        if self.index_keeper is not None:
            copy._attributes.show(copy, "batch_sampler", self.index_keeper)
            copy._index_keeper = self.index_keeper


def _is_lightnings(value: Any, *names: str) -> bool:
    return type(value).__name__ in names and "lightning" in type(value).__module__
