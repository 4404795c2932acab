"""Keeping the `set_epoch` of a sampler that the user holds, and the loader's cursor, in step."""

import contextlib
import numbers
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hvd_data.loader.cursor import Mark
from hvd_data.samplers.epoch_calls import called_by_loader, is_called_by_script
from hvd_data.samplers.foreign import keeps_its_place, with_inner

if TYPE_CHECKING:
    from hvd_data.loader.epochs import Epochs


class EpochRelay:
    """Stands in for a sampler's `set_epoch`, and tells its loaders too. Pickles name this class.

    Otherwise the loader's own count would silently overrule a script's `sampler.set_epoch(e)`.
    """

    def __init__(self, set_epoch: Callable[..., Any]) -> None:
        self._set_epoch = set_epoch
        self.loaders: weakref.WeakSet[Epochs] = weakref.WeakSet()
        self.unheard: int | None = None  # an epoch that was set before any loader listened

    def __call__(self, epoch: int, *args: Any, **kwargs: Any) -> Any:
        if is_called_by_script():
            self.unheard = None if self.loaders else epoch
            for epochs in list(self.loaders):
                epochs.on_sampler_epoch(epochs, epoch)
        with called_by_loader():
            return self._set_epoch(epoch, *args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {"_set_epoch": self._set_epoch, "unheard": self.unheard}

    def __setstate__(self, state: dict[str, Any]) -> None:
        EpochRelay.__init__(self, state["_set_epoch"])
        self.unheard = state.get("unheard")


class SamplerLink:
    """Ties a loader to the user's sampler, if any, and to the one that it wraps."""

    def __init__(self, source: Any, epochs: "Epochs") -> None:
        self._cursor = epochs.cursor
        self._relay: EpochRelay | None = None  # the outer sampler's
        self._elastic: Any = None
        self.unheard: int | None = None
        for sampler in with_inner(source):
            if not hasattr(sampler, "set_epoch"):
                continue
            relay = sampler.set_epoch
            if not isinstance(relay, EpochRelay):
                relay = EpochRelay(relay)
                with contextlib.suppress(AttributeError):  # it has __slots__
                    sampler.set_epoch = relay
            relay.loaders.add(epochs)
            self._relay, self.unheard, relay.unheard = relay, relay.unheard, None
            epoch = getattr(sampler, "epoch", None) if self.unheard is None else self.unheard
            if isinstance(epoch, numbers.Integral) and int(epoch) > 0:
                self._cursor.set_epoch(int(epoch))
            if keeps_its_place(sampler):
                self._elastic = sampler

    def follow_elastic_sampler(self) -> None:
        """Horovod restores its sampler behind the loader's back, so that has the last word."""
        sampler, cursor = self._elastic, self._cursor
        if sampler is None or cursor.running is not None:
            return
        # Only a script that neither records batches nor sets epochs leaves the counting to us.
        is_driven = cursor.is_chosen and not cursor.is_just_loaded
        if sampler.processed_num or cursor.stopped is not None or is_driven:
            cursor.load(Mark(sampler.epoch))

    def tell_sampler(self, epoch: int) -> None:
        # An ElasticSampler's set_epoch forgets what was processed.
        if self._relay is not None and (self._elastic is None or self._elastic.epoch != epoch):
            with called_by_loader():
                self._relay(epoch)

    def refuse_state(self) -> None:
        if self._elastic is not None:
            raise RuntimeError(
                "Horovod's ElasticSampler keeps its own place, which the loader's state would not "
                "hold. Save the sampler's state instead, or leave the sampler out and give the "
                "loader to hvd_data.elastic.TorchState."
            )
