"""Keeping the `set_epoch` of a sampler that the user holds, and the loader's cursor, in step."""

import contextlib
import numbers
from collections.abc import Callable
from typing import Any

from hvd_data.loader.cursor import Cursor
from hvd_data.samplers.epoch_calls import called_by_loader, is_called_by_script


class EpochRelay:
    """Stands in for a sampler's `set_epoch`, and tells its loaders too.

    Otherwise the loader's own count would silently overrule a script's `sampler.set_epoch(e)`.
    """

    def __init__(self, set_epoch: Callable[..., Any]) -> None:
        self._set_epoch = set_epoch
        self.cursors: list[Cursor] = []

    def __call__(self, epoch: int, *args: Any, **kwargs: Any) -> Any:
        for cursor in self.cursors if is_called_by_script() else ():
            cursor.set_epoch(epoch)
        with called_by_loader():
            return self._set_epoch(epoch, *args, **kwargs)

    def tell_sampler(self, epoch: int) -> None:
        with called_by_loader():
            self._set_epoch(epoch)


def link_epochs(source: Any, cursor: Cursor) -> EpochRelay | None:
    """Tie the cursor to a sampler and to the one that it wraps. Returns the outer one's relay."""
    relay = None
    for sampler in (getattr(source, "sampler", None), source):
        if sampler is None or not hasattr(sampler, "set_epoch"):
            continue
        relay = sampler.set_epoch
        if not isinstance(relay, EpochRelay):
            relay = EpochRelay(relay)
            with contextlib.suppress(AttributeError):  # it has __slots__
                sampler.set_epoch = relay
        relay.cursors.append(cursor)
        epoch = getattr(sampler, "epoch", None)
        if isinstance(epoch, numbers.Integral) and int(epoch) > 0:
            cursor.set_epoch(int(epoch))
    return relay
