"""What `loader.sampler` is where the user gave none. Pickles name these classes."""

import weakref
from typing import Any

from torch.utils.data import DistributedSampler

from hvd_data.loader.epochs import Epochs
from hvd_data.loader.settings import Settings
from hvd_data.order.plan import Plan
from hvd_data.samplers.base import RankSampler
from hvd_data.samplers.sharded import (
    DistributedEvalSampler,
    IndexSampler,
    ShardedSampler,
    ShardSampler,
)


def _of_settings(name: str) -> Any:
    return property(lambda view: getattr(view._epochs.settings, name))


class SamplerView(IndexSampler):
    """This rank's indices in the loader's epoch."""

    dataset, drop_last = _of_settings("dataset"), _of_settings("drop_last")
    shuffle, viewed_batches = _of_settings("shuffles"), _of_settings("batch_sampler")
    seed: Any = property(lambda view: view._epochs.seed)
    world: Any = property(lambda view: view._epochs.schedule.world)

    def __init__(self, loader: Any, epochs: Epochs) -> None:
        # Weakly, so that dropping the loader stops its workers.
        self._loader, self._own_epochs = weakref.ref(loader), epochs

    @property
    def _epochs(self) -> Epochs:
        epochs: Epochs = self._own_epochs or self._loader()._epochs  # type: ignore[union-attr]
        return epochs

    @property
    def epoch(self) -> int:
        return self._epochs.cursor.mark.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._epochs.on_sampler_epoch(self._epochs, epoch)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("dataset", "drop_last", "shuffle", "seed", "world", "repeats"):
            raise AttributeError(
                f"loader.sampler.{name} only shows what the loader was built with. Build a new "
                "Loader with it, and call set_epoch() on that."
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        if (loader := self._loader()) is None:
            raise TypeError("The sampler of a Loader can be pickled only while that loader lives")
        return {"loader": loader}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release's gets its loader from that loader's migration."""
        vars(self).update(_own_epochs=None, _loader=lambda: state.get("loader"))

    def _plan(self) -> Plan:
        return self._epochs.plan()


class ShardView(SamplerView, ShardSampler):
    pass


class TrainingView(SamplerView, ShardedSampler):
    pass


class EvaluationView(SamplerView, DistributedEvalSampler):
    pass


def view_class(settings: Settings, has_batch_sampler: bool) -> type[SamplerView]:
    """Frameworks shard all but a `DistributedSampler`, so only a bare view invites them to."""
    if has_batch_sampler:
        is_shard = isinstance(settings.index_source, RankSampler | DistributedSampler)
        return ShardView if is_shard or settings.shard is not None else SamplerView
    if settings.training:
        return TrainingView
    is_open = settings.shard is None and settings.world is None
    return SamplerView if is_open else EvaluationView
