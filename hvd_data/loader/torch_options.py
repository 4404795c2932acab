"""The `DataLoader` side of a loader: torch's options, and what scripts do to them later."""

import multiprocessing
import warnings
from dataclasses import replace
from typing import Any

from torch.utils.data import BatchSampler, DataLoader

from hvd_data.arguments import whole_number
from hvd_data.engines.contract import DATALOADER_OPTIONS, ReadOptions
from hvd_data.loader.frameworks import only_seeds
from hvd_data.loader.sampler_views import SamplerView
from hvd_data.runtime.resources import cores_per_rank
from hvd_data.runtime.world import local_size
from hvd_data.samplers.schedules import Schedule

_WORKER_OPTIONS = ("persistent_workers", "prefetch_factor", "multiprocessing_context")
# Through these, a subclass changes how torch's DataLoader iterates.
_HOOKS = ("_get_iterator", "_index_sampler", "_auto_collation")
_READ_ONCE = (
    *("dataset", "sampler", "batch_sampler", "drop_last", "generator", "in_order"),
    *("world", "mode", "seed", "max_errors", "fast"),
)


def dataloader_arguments(num_workers: int | None, options: dict[str, Any]) -> dict[str, Any]:
    """The options to hand to `DataLoader`, with the worker count filled in."""
    if not options.get("in_order", True):
        raise ValueError(
            "in_order=False would let timing decide the order, so that it could be neither "
            "repeated nor resumed. Leave it out."
        )
    if options.get("generator") is not None:
        raise ValueError("generator= has no effect here, since only seed= varies the data: use it")
    options = {name: value for name, value in options.items() if name != "in_order"}
    if num_workers is not None:
        return {**options, "num_workers": whole_number("num_workers", num_workers, 0)}
    if multiprocessing.current_process().daemon:  # may not have children
        return {name: value for name, value in options.items() if name not in _WORKER_OPTIONS}
    return {**options, "num_workers": cores_per_rank(local_size())}


def warn_of_hooks(loader: DataLoader[Any], base: type) -> None:
    kind = type(loader)
    for name in _HOOKS:
        if getattr(kind, name, None) is not getattr(base, name, None):
            warnings.warn(
                f"{kind.__name__} overrides {name}, which a Loader never calls. Override __iter__ "
                "instead, or pass sampler=, batch_sampler= or collate_fn=.",
                stacklevel=4,
            )


class Attributes:
    """Follows a loader's attributes as a script changes them, or says that it cannot."""

    def __init__(self, loader: DataLoader[Any], automatic_workers: bool) -> None:
        # The ranks on this host, and the workers that were chosen for that many.
        self._automatic = (local_size(), loader.num_workers) if automatic_workers else None
        self._batches: Any = loader.batch_sampler
        if type(self._batches) is not BatchSampler:
            self._batches = None  # any other is read as it is, in each pass
        self._batch_size = getattr(self._batches, "batch_size", None)
        self._shown_size = loader.batch_size
        self._as_built = self._read_once(loader)

    def follow_batch_size(self, loader: DataLoader[Any], schedule: Schedule) -> None:
        """Torch lets a script change `batch_sampler.batch_size`; an elastic job resizes too."""
        if self._batches is None:
            return
        if loader.batch_size != self._shown_size:
            _warn_of_change("batch_size", "set loader.batch_sampler.batch_size")
        if self._batches.batch_size != self._batch_size:
            schedule.set_rank_batch_size(whole_number("batch_size", self._batches.batch_size, 1))
        self._batches.batch_size = self._batch_size = schedule.rank_batch_size()
        if self._shown_size is not None:
            vars(loader)["batch_size"] = self._shown_size = self._batch_size

    def read_options(self, loader: DataLoader[Any]) -> ReadOptions:
        now = self._read_once(loader)
        for name, value in now.items():
            before = self._as_built.get(name, value)
            if value is not before and not (isinstance(value, int | str) and value == before):
                _warn_of_change(name, "build a new Loader with it, and call set_epoch() on that")
        self._as_built = now
        self._follow_local_size(loader)
        options = ReadOptions(*(getattr(loader, name) for name in DATALOADER_OPTIONS))
        if only_seeds(
            options.worker_init_fn
        ):  # as each sample is anyway; it would cost the fast path
            options = replace(options, worker_init_fn=None)
        if self._automatic and options.multiprocessing_context is None and _forkserver():
            # The script asked for no workers, so it need not be fit for a fresh interpreter.
            return replace(options, multiprocessing_context=multiprocessing.get_context("fork"))
        return options

    def show_batch_sampler(self, loader: DataLoader[Any], shown: Any) -> None:
        vars(loader)["batch_sampler"] = self._as_built["batch_sampler"] = shown

    def _follow_local_size(self, loader: DataLoader[Any]) -> None:
        """A loader may be built before its process group."""
        if self._automatic is not None and loader.num_workers:
            ranks, workers = self._automatic
            if ranks != local_size() and workers == loader.num_workers:
                loader.num_workers = cores_per_rank(local_size())
                self._automatic = local_size(), loader.num_workers

    def _read_once(self, loader: DataLoader[Any]) -> dict[str, Any]:
        found = {name: getattr(loader, name, None) for name in _READ_ONCE}
        found["_get_iterator"] = vars(loader).get("_get_iterator")
        if self._batches is not None:
            for name in ("sampler", "drop_last"):
                found[f"batch_sampler.{name}"] = getattr(self._batches, name)
        if isinstance(loader.sampler, SamplerView):
            for name in ("dataset", "shuffle", "seed", "drop_last"):
                found[f"sampler.{name}"] = getattr(loader.sampler, name)
        return found


def _forkserver() -> bool:
    chosen = multiprocessing.get_start_method(allow_none=True)
    return (chosen or multiprocessing.get_all_start_methods()[0]) == "forkserver"


def _warn_of_change(name: str, cure: str) -> None:
    warnings.warn(
        f"loader.{name} was changed after the loader was built, which has no effect: {cure}.",
        stacklevel=2,
    )
