"""What a call of `Loader(...)` says beyond the values of its arguments."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from hvd_data.engines.contract import DATALOADER_OPTIONS
from hvd_data.loader.frameworks import Rebuilding, loaders

Constructor = TypeVar("Constructor", bound=Callable[..., None])


def reading_the_call(constructor: Constructor) -> Constructor:
    @functools.wraps(constructor)
    def construct(loader: Any, *args: Any, **keywords: Any) -> None:
        rebuilding = Rebuilding.behind(args[0] if args else keywords.get("dataset"), keywords)
        if rebuilding is None:
            constructor(loader, *args, **keywords)
            keywords = dict(zip(("dataset", "batch_size"), args, strict=False), **keywords)
            _warn_of_explicit_none(keywords)
        else:
            keywords = rebuilding.keywords({"dataset": args[0], **keywords} if args else keywords)
            constructor(loader, **keywords)
            _take_over(loader, rebuilding)
        vars(loader)["_arguments"] = keywords
        loaders.add(loader)

    return cast(Constructor, construct)


def _warn_of_explicit_none(keywords: dict[str, Any]) -> None:
    others = (keywords.get(name) for name in ("global_batch_size", "batch_sampler"))
    if keywords.get("batch_size", 1) is None and all(other is None for other in others):
        warnings.warn(
            "batch_size=None gives batches of one sample here, while torch's DataLoader takes "
            "it for no batching. For single samples pass batch_size=1, "
            "collate_fn=operator.itemgetter(0); for batches of one, batch_size=1.",
            stacklevel=3,
        )


def _take_over(loader: Any, rebuilding: Rebuilding) -> None:
    if (original := rebuilding.original) is not None:
        # The script may have changed them since.
        for name in (*DATALOADER_OPTIONS, *original._finishing.given):
            object.__setattr__(loader, name, getattr(original, name))
        original._parts.stand_in = loader._parts
    if (keeper := rebuilding.index_keeper) is not None:
        loader._attributes.show_batch_sampler(loader, keeper)
        loader._parts.index_keeper = keeper
