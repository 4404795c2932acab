"""A loader's attributes, which scripts change later: each change is followed, or refused."""

import multiprocessing
from typing import Any

from torch.utils.data import BatchSampler

from hvd_data.arguments import whole_number
from hvd_data.loader.schedules import Schedule
from hvd_data.pipeline.device import checked_device
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.pinning import has_accelerator
from hvd_data.runtime.resources import cores_per_rank
from hvd_data.runtime.world import local_size
from hvd_data.service.access import chosen_address

_DEFAULT_TIMEOUT = 600.0
_FINISHING = {"device": None, "channels_last": False, "batch_transform": None, "service": None}
_FOLLOWED = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn", "prefetch_factor"),
    *("multiprocessing_context", "persistent_workers", "max_errors", "fast"),
)
_FIXED = (
    *("dataset", "sampler", "batch_sampler", "batch_size", "drop_last", "generator", "in_order"),
    *("world", "mode", "seed"),
)
# Through these, a subclass changes how torch's DataLoader iterates.
_HOOKS = ("_get_iterator", "_index_sampler", "_auto_collation")


def worker_arguments(num_workers: int | None, options: dict[str, Any]) -> dict[str, Any]:
    """The options to hand to `DataLoader`, with the worker count filled in."""
    if not options.pop("in_order", True):
        raise ValueError(
            "in_order=False would let timing decide the order, so that it could be neither "
            "repeated nor resumed. Leave it out."
        )
    if num_workers is not None:
        return {**options, "num_workers": whole_number("num_workers", num_workers, 0)}
    if multiprocessing.current_process().daemon:  # may not have children
        need_workers = ("persistent_workers", "prefetch_factor", "multiprocessing_context")
        return {name: value for name, value in options.items() if name not in need_workers}
    return {**options, "num_workers": cores_per_rank(local_size())}


class Attributes:
    def __init__(
        self, loader: Any, base: type, has_automatic_workers: bool, **finishing: Any
    ) -> None:
        for name in _HOOKS:
            if getattr(type(loader), name, None) is not getattr(base, name, None):
                raise TypeError(
                    f"{type(loader).__name__} overrides {name}, which a Loader never calls. "
                    "Override __iter__ instead, or pass sampler=, batch_sampler= or collate_fn=."
                )
        # A subclass may have a `device` of its own, which means something else.
        self._finishing = [
            name
            for name, default in _FINISHING.items()
            if finishing[name] is not default or not _is_named_by_a_subclass(loader, name)
        ]
        vars(loader).update({name: finishing[name] for name in self._finishing})
        self._automatic = loader.num_workers if has_automatic_workers else None
        self._local_size = local_size()  # that it was chosen for
        # Any other batch sampler is read as it is, in each pass.
        self._batches = loader.batch_sampler if type(loader.batch_sampler) is BatchSampler else None
        self._batch_size = getattr(self._batches, "batch_size", None)
        self._is_batched = loader.batch_sampler is not None
        self._as_built = self._fixed(loader)

    def show(self, loader: Any, name: str, value: Any) -> None:
        """Change what an attribute shows, where that is meant to have no effect."""
        vars(loader)[name] = self._as_built[name] = value

    def follow_batch_size(self, loader: Any, schedule: Schedule) -> None:
        """Torch lets a script change `batch_sampler.batch_size`; an elastic job resizes too."""
        if self._batches is None:
            return
        if self._batches.batch_size != self._batch_size:
            schedule.rank_batch_size = whole_number("batch_size", self._batches.batch_size, 1)
        self._batches.batch_size = self._batch_size = schedule.rank_batch_size
        if loader.batch_size is not None and loader.batch_size == self._as_built["batch_size"]:
            self.show(loader, "batch_size", self._batch_size)

    def arguments(self, loader: Any) -> dict[str, Any]:
        """Those that may have been changed, as a constructor takes them."""
        found = {name: getattr(loader, name) for name in (*_FOLLOWED, *self._finishing)}
        return {**found, "num_workers": None} if self._is_automatic(loader) else found

    def options(self, loader: Any) -> Options:
        self._refuse_changes(loader)
        # It may have been built before its process group.
        if self._is_automatic(loader) and loader.num_workers and self._local_size != local_size():
            self._local_size = local_size()
            self._automatic = loader.num_workers = cores_per_rank(local_size())
        values = {**_FINISHING, **self.arguments(loader), "num_workers": loader.num_workers}
        _check(**values)
        if self._automatic and values["multiprocessing_context"] is None and _forkserver():
            # The script asked for no workers, so it need not be fit for a fresh interpreter.
            values["multiprocessing_context"] = multiprocessing.get_context("fork")
        device = None if values["device"] is None else checked_device(values["device"])
        is_for_cuda = device is not None and device.type == "cuda"
        values["device"] = device
        values["service"] = chosen_address(values["service"])
        values["pin_memory"] = is_for_cuda or bool(values["pin_memory"] and has_accelerator())
        values["timeout"] = _DEFAULT_TIMEOUT if values["timeout"] is None else values["timeout"]
        was_asked = not self._is_automatic(loader)
        return Options(**values, is_batched=self._is_batched, workers_were_asked_for=was_asked)

    def _is_automatic(self, loader: Any) -> bool:
        return bool(self._automatic == loader.num_workers)

    def _refuse_changes(self, loader: Any) -> None:
        for name, value in self._fixed(loader).items():
            before = self._as_built[name]
            if value is before or (isinstance(value, int | str) and value == before):
                continue
            if name == "seed" and value == loader.seed:
                continue
            cure = "Build a new Loader with it, and call set_epoch() on that."
            if name == "batch_size":
                cure = "Set loader.batch_sampler.batch_size instead."
            raise ValueError(
                f"loader.{name} was changed to {value!r:.60} after the loader was built, which "
                f"would have no effect. {cure}"
            )

    def _fixed(self, loader: Any) -> dict[str, Any]:
        found = {name: vars(loader).get(name) for name in (*_FIXED, "_get_iterator")}
        for name in ("sampler", "drop_last"):
            found[f"batch_sampler.{name}"] = getattr(self._batches, name, None)
        return found


def _check(
    max_errors: Any, fast: Any, timeout: Any, channels_last: Any, batch_transform: Any, **_: Any
) -> None:
    whole_number("max_errors", max_errors, 0)
    if fast not in (None, True, False):
        raise ValueError(f"fast={fast!r}: pass True, False, or None to choose automatically")
    if timeout is not None and not (isinstance(timeout, int | float) and timeout >= 0):
        raise ValueError(f"timeout={timeout!r}: give a number of seconds, or 0 to wait for ever")
    if channels_last not in (True, False):
        raise TypeError(f"channels_last={channels_last!r}: pass True or False")
    if batch_transform is not None and not callable(batch_transform):
        raise TypeError(
            f"batch_transform={batch_transform!r:.80} cannot be called; pass a function of the "
            "batch, or join several with torchvision's v2.Compose or v2.RandomChoice"
        )


def _is_named_by_a_subclass(loader: Any, name: str) -> bool:
    kinds = (
        kind
        for kind in type(loader).__mro__
        if not kind.__module__.startswith(("hvd_data", "torch."))
    )
    return name in vars(loader) or any(
        key == name or name in getattr(getattr(member, "__code__", None), "co_names", ())
        for kind in kinds
        for key, member in vars(kind).items()
    )


def _forkserver() -> bool:
    chosen = multiprocessing.get_start_method(allow_none=True)
    return (chosen or multiprocessing.get_all_start_methods()[0]) == "forkserver"
