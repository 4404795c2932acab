"""What a call of `Loader(...)` says beyond the values of its arguments."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

Constructor = TypeVar("Constructor", bound=Callable[..., None])


def reading_the_call(constructor: Constructor) -> Constructor:
    @functools.wraps(constructor)
    def construct(loader: Any, *args: Any, **kwargs: Any) -> None:
        constructor(loader, *args, **kwargs)
        says_none = (args[1] if len(args) > 1 else kwargs.get("batch_size", 1)) is None
        if says_none and all(kwargs.get(n) is None for n in ("global_batch_size", "batch_sampler")):
            warnings.warn(
                "batch_size=None gives batches of one sample here, while torch's DataLoader takes "
                "it for no batching. For single samples pass batch_size=1, "
                "collate_fn=operator.itemgetter(0); for batches of one, batch_size=1.",
                stacklevel=2,
            )

    return cast(Constructor, construct)
