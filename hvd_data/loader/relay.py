"""Keeping the `set_epoch` of a sampler that the user holds, and the loader's cursor, in step."""

import contextlib
import numbers
import warnings
from collections.abc import Callable
from typing import Any

from hvd_data.loader.cursor import Cursor, Mark
from hvd_data.loader.frameworks import set_epoch_through_sampler
from hvd_data.samplers.epoch_calls import called_by_loader, is_called_by_script
from hvd_data.samplers.foreign import keeps_its_place


class EpochRelay:
    """Stands in for a sampler's `set_epoch`, and tells its loaders too.

    Otherwise the loader's own count would silently overrule a script's `sampler.set_epoch(e)`.
    """

    def __init__(self, set_epoch: Callable[..., Any]) -> None:
        self._set_epoch = set_epoch
        self.cursors: list[Cursor] = []

    def __call__(self, epoch: int, *args: Any, **kwargs: Any) -> Any:
        for cursor in self.cursors if is_called_by_script() else ():
            set_epoch_through_sampler(cursor, epoch)
        with called_by_loader():
            return self._set_epoch(epoch, *args, **kwargs)

    def tell_sampler(self, epoch: int) -> None:
        with called_by_loader():
            self._set_epoch(epoch)


class SamplerLink:
    """Ties a cursor to the user's sampler, if any, and to the one that it wraps."""

    def __init__(self, source: Any, cursor: Cursor) -> None:
        self._cursor = cursor
        self._relay: EpochRelay | None = None  # the outer sampler's
        self._elastic: Any = None
        for sampler in (getattr(source, "sampler", None), source):
            if sampler is None or not hasattr(sampler, "set_epoch"):
                continue
            relay = sampler.set_epoch
            if not isinstance(relay, EpochRelay):
                relay = EpochRelay(relay)
                with contextlib.suppress(AttributeError):  # it has __slots__
                    sampler.set_epoch = relay
            relay.cursors.append(cursor)
            self._relay = relay
            epoch = getattr(sampler, "epoch", None)
            if isinstance(epoch, numbers.Integral) and int(epoch) > 0:
                cursor.set_epoch(int(epoch))
            if keeps_its_place(sampler):
                self._elastic = sampler

    def follow_elastic_sampler(self) -> None:
        """Horovod restores its sampler behind the loader's back, so that has the last word."""
        sampler, cursor = self._elastic, self._cursor
        if sampler is None or cursor.running is not None:
            return
        # Only a script that neither records batches nor sets epochs leaves the counting to us.
        is_driven = cursor.is_chosen and not cursor.is_just_loaded
        if sampler.processed_num or cursor.was_interrupted or is_driven:
            cursor.load(Mark(sampler.epoch))

    def tell_sampler(self, epoch: int) -> None:
        # An ElasticSampler's set_epoch forgets what was processed.
        if self._relay is not None and (self._elastic is None or self._elastic.epoch != epoch):
            self._relay.tell_sampler(epoch)

    def check_state(self) -> None:
        if self._elastic is not None:
            warnings.warn(
                "Horovod's ElasticSampler keeps its own place, which the loader's state does not "
                "hold. Save the sampler's state instead, or leave the sampler out and give the "
                "loader to hvd_data.elastic.TorchState.",
                stacklevel=3,
            )
