"""timm's `create_loader`, on a `Loader`."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from timm.data import loader as timms
from torch.utils.data import IterableDataset, default_collate
from torchvision.transforms import Compose, v2

from hvd_data.datasets.composed.walk import ingredients_of
from hvd_data.integrations.loader import Loader

_SIGNATURE = inspect.signature(timms.create_loader)


@functools.wraps(timms.create_loader, assigned=())
def create_loader(*arguments: Any, **keywords: Any) -> Any:
    """It has the arguments and the batches of `timm.data.create_loader`.

    With `use_prefetcher`, which is the default, the `Loader` is the result's `.loader`.
    """
    given = _SIGNATURE.bind(*arguments, **keywords)
    given.apply_defaults()
    # That class starts its workers as it is built, only to keep them between epochs.
    given.arguments["persistent_workers"] |= given.arguments["use_multi_epochs_loader"]
    given.arguments["use_multi_epochs_loader"] = False
    made: Any = timms.create_loader(*given.args, **given.kwargs)
    if not isinstance(made, timms.PrefetchLoader):
        return _loader_like(made, given.arguments)
    is_on_cpu = made.device.type == "cpu" and made.img_dtype == torch.float32
    if is_on_cpu and _only_stacks(made.loader):
        _NormalisedAlready.adopt(made)
    made.loader = _loader_like(made.loader, given.arguments)
    return made


class _NormalisedAlready(timms.PrefetchLoader):
    """With no bus to cross, the transform makes the floats, which costs the core nothing."""

    @classmethod
    def adopt(cls, prefetcher: Any) -> None:
        normalise = v2.Normalize(
            prefetcher.mean.flatten().tolist(), prefetcher.std.flatten().tolist()
        )
        dataset, prefetcher.__class__ = prefetcher.dataset, cls
        dataset.transform = Compose([dataset.transform, v2.ToDtype(torch.float32), normalise])

    def __iter__(self) -> Iterator[Any]:
        for images, targets in self.loader:
            yield (images if self.random_erasing is None else self.random_erasing(images)), targets


def _loader_like(stock: Any, given: dict[str, Any]) -> Any:
    if isinstance(stock.dataset, IterableDataset):
        return stock  # timm's readers of streams shard, shuffle and batch for themselves
    order: dict[str, Any] = {"batch_sampler": stock.batch_sampler}
    if stock.batch_size is not None:
        order = {"batch_size": stock.batch_size, "drop_last": stock.drop_last}
        if given["distributed"]:
            order["sampler"] = stock.sampler
        elif not given["is_training"]:
            order["mode"] = "eval"
    return Loader(
        stock.dataset,
        **order,
        num_workers=stock.num_workers,
        collate_fn=default_collate if _only_stacks(stock) else stock.collate_fn,
        pin_memory=stock.pin_memory,
        persistent_workers=stock.persistent_workers,
        # timm's own only seeds the workers, and the loader seeds each sample.
        worker_init_fn=stock.worker_init_fn if callable(given["worker_seeding"]) else None,
    )


def _only_stacks(stock: Any) -> bool:
    """Whether timm's `fast_collate` would give what the default does, as the fast path needs."""
    found = ingredients_of(stock.dataset)
    if stock.collate_fn is not timms.fast_collate or isinstance(found, str) or found.draws:
        return False
    return callable(found.transform) and list(map(type, found.fields(0))) == [int]
