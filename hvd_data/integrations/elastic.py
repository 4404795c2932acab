"""Horovod's elastic state, for jobs that hold loaders."""

from collections.abc import Iterator, Mapping
from typing import Any

try:
    import horovod.torch as _hvd
    from horovod.common.exceptions import HostsUpdatedInterrupt as _HostsUpdatedInterrupt
    from horovod.torch.elastic import TorchState as _HorovodState
except ImportError as _error:
    raise ImportError(
        f"hvd_data.elastic needs a working Horovod ({_error}). Run `hvd-data install-horovod`."
    ) from _error

from hvd_data.integrations.loader import Loader

__all__ = ["TorchState"]

_States = dict[str, list[list[dict[str, Any]]]]


class TorchState(_HorovodState):  # type: ignore[misc]
    """Horovod's `TorchState`, which also saves, restores and syncs loaders, in place.

    Args:
        model: As in Horovod.
        optimizer: As in Horovod.
        commit_at: "end" if the loop commits after it has trained on a batch, and "start" if before.
        **kwargs: Further attributes to keep. Each may be a `Loader`, a list, tuple or dict of
            loaders, or any value that Horovod takes.
    """

    def __init__(
        self, model: Any = None, optimizer: Any = None, *, commit_at: str = "end", **kwargs: Any
    ) -> None:
        if commit_at not in ("start", "end"):
            raise ValueError(
                f'commit_at={commit_at!r}: use "end" if the loop commits after training on a '
                'batch, and "start" if before'
            )
        holders = {name: value for name, value in kwargs.items() if list(_loaders_in(value))}
        for name, holder in holders.items():
            if any(not isinstance(leaf, Loader | None) for leaf in _leaves(holder)):
                raise TypeError(f"{name}= mixes loaders with other values: pass them separately")
            del kwargs[name]
        # Past Horovod's __setattr__, which fails until its __init__ has run.
        self.__dict__.update(holders, _holder_names=list(holders), _commit_at=commit_at)
        super().__init__(model, optimizer, **kwargs)
        self._committed = self._loader_states()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._holder_names or isinstance(value, Loader):
            self.__dict__[name] = value
            self._holder_names[:] = dict.fromkeys([*self._holder_names, name])
            self._committed[name] = self._loader_states()[name]
        else:
            super().__setattr__(name, value)

    def save(self) -> None:
        super().save()
        self._committed = self._loader_states()

    def restore(self) -> None:
        super().restore()
        self._load(self._committed)

    def sync(self) -> None:
        super().sync()
        self._load(_hvd.broadcast_object(self._loader_states(), name="hvd_data.loaders"))
        # Or a new worker, on the next failure, would go back to what it was built with.
        self.save()

    def check_host_updates(self) -> None:
        try:
            super().check_host_updates()
        except _HostsUpdatedInterrupt:
            # To a loader the interrupt would look like a `break`, and it would skip to the next
            # epoch. Horovod calls neither restore() nor, when hosts only leave, sync().
            self._load(self._loader_states())
            raise

    def _loader_states(self) -> _States:
        before = self._commit_at == "start"
        return {
            name: [loader._epochs.states(before) for loader in _loaders_in(getattr(self, name))]
            for name in self._holder_names
        }

    def _load(self, states: _States) -> None:
        for name, saved in states.items():
            for loader, snapshot in zip(_loaders_in(getattr(self, name)), saved, strict=True):
                loader._epochs.load(*snapshot)


def _loaders_in(value: Any) -> Iterator[Loader[Any]]:
    return (leaf for leaf in _leaves(value) if isinstance(leaf, Loader))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(part)
    else:
        yield value
