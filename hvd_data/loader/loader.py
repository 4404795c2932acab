"""The public face of a loader."""

from collections.abc import Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from hvd_data.arguments import checked_seed, whole_number
from hvd_data.engines.contract import ReadOptions, SampleError
from hvd_data.loader import frameworks
from hvd_data.loader.calls import reading_the_call
from hvd_data.loader.finishing_options import FinishingOptions
from hvd_data.loader.parts import Parts
from hvd_data.loader.passes import Pass, stream
from hvd_data.loader.sampler_views import view_class
from hvd_data.loader.settings import Settings
from hvd_data.loader.stats import Stopwatch
from hvd_data.loader.torch_options import Attributes, dataloader_arguments, warn_of_hooks
from hvd_data.loader.upgrading import is_outdated, upgrade
from hvd_data.runtime.launcher import is_elastic
from hvd_data.runtime.world import World, job_world, refuse_in_horovod_state

Sample = TypeVar("Sample")


class Loader(DataLoader[Sample]):
    """A `DataLoader` whose batches are a pure function of (seed, epoch, position).

    Training gets this rank's shard of a new shuffle each pass; the other modes get the whole
    dataset in order. docs/api.md describes each argument.
    """

    @reading_the_call
    def __init__(
        self,
        dataset: Dataset[Sample],
        batch_size: int | None = None,
        *,
        global_batch_size: int | None = None,
        mode: str = "train",
        shuffle: bool | str | None = None,
        drop_last: bool = False,
        shard: bool | None = None,
        pad: bool = False,
        weights: Any = None,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[list[int]] | None = None,
        seed: int = 0,
        num_workers: int | None = None,
        max_errors: int = 0,
        fast: bool | None = None,
        world: World | None = None,
        device: torch.device | str | int | None = None,
        channels_last: bool = False,
        batch_transform: Callable[[Any], Any] | None = None,
        **dataloader_options: Any,
    ) -> None:
        if fast not in (None, True, False):
            raise ValueError(f"fast={fast!r}: pass True, False, or None to choose automatically")
        self.world = world or job_world(communicates=shard is not False)
        self.mode, self.seed = mode, checked_seed(seed)
        self.max_errors, self.fast = max_errors, fast  # Lightning copies a loader by its attributes
        settings = Settings(
            dataset=dataset,
            batch_size=batch_size,
            global_batch_size=global_batch_size,
            mode=mode,
            shuffle=shuffle,
            drop_last=bool(drop_last),
            shard=shard,
            pad=bool(pad),
            weights=weights,
            sampler=sampler,
            batch_sampler=batch_sampler,
            seed=self.seed,
            world=world,
        ).checked()
        self._parts = parts = Parts(settings, whole_number("max_errors", max_errors, 0), fast)
        settings.checked_plan(parts.schedule)

        arguments = dataloader_arguments(num_workers, dataloader_options)
        view = view_class(settings, batch_sampler is not None)(
            settings, parts.schedule, parts.cursor
        )
        if batch_sampler is None:
            size = parts.schedule.rank_batch_size()
            shown = view if sampler is None else sampler
            super().__init__(dataset, size, sampler=shown, drop_last=drop_last, **arguments)
        else:
            super().__init__(dataset, batch_sampler=batch_sampler, **arguments)
            vars(self)["sampler"] = view  # DataLoader forbids assignment from here on
        if type(self).gather is Loader.gather:  # Fabric's wrapper has a loader's attributes alone
            vars(self)["gather"] = parts.gather
        warn_of_hooks(self, Loader)
        self._attributes = Attributes(self, automatic_workers=num_workers is None)
        self._finishing = FinishingOptions(
            self, device=device, channels_last=channels_last, batch_transform=batch_transform
        )
        parts.router.choose(self._read_options())  # so that fast=True fails here
        refuse_in_horovod_state(Loader, _refuse_to_be_copied)

    @property
    def epoch(self) -> int:
        """The running pass's epoch, or else the next one's."""
        return self._parts.cursor.mark.epoch

    @property
    def step(self) -> int:
        """How many steps of that epoch lie behind."""
        return self._parts.schedule.plan().step_at(self._parts.cursor.mark.position)

    @property
    def errors(self) -> list[SampleError]:
        """This rank's unreadable samples in the running or last pass."""
        record = self._parts.last_used.history.latest
        return [] if record is None else list(record.errors.values())

    def __len__(self) -> int:
        self._attributes.follow_batch_size(self, self._parts.schedule)
        return self._parts.schedule.plan().step_count(0)

    def __iter__(self) -> Pass:  # type: ignore[override]
        return Pass(self._parts, self._read_options)

    def __getstate__(self) -> dict[str, Any]:
        if is_elastic():  # inside a list or dict, Horovod's own TorchState would pickle it
            _refuse_to_be_copied(self)
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not is_outdated(self):
            frameworks.loaders.add(self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name == frameworks.ASKED_BY_PREPARE:
                raise TypeError(frameworks.PREPARE_REFUSAL)
            if is_outdated(self) and not name.startswith("__"):
                upgrade(self, Loader)
            return object.__getattribute__(self, name)  # which raises the usual error

    def stream(self, steps: int | None = None) -> Generator[Any, None, None]:
        """Yield `steps` batches, or batches without end, across epochs, from where we stand."""
        steps = None if steps is None else whole_number("steps", steps, 0)
        return stream(self._parts, self._read_options, steps)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. A running pass is left alone."""
        cursor = self._parts.cursor
        cursor.set_epoch(epoch)
        if cursor.running is None:
            self._parts.link.tell_sampler(cursor.mark.epoch)

    def gather(self, values: Any) -> Any:
        """Every rank's per-sample results of the last pass, in dataset order, without padding.

        `values` is a tensor, an array, a list or a dict of those, with one entry for each sample
        that this rank received. All ranks must call it.
        """
        return self._parts.gather(values)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the loop received. Equal on all ranks."""
        self._parts.link.check_state()
        return self._parts.checkpoints.state()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Have the next pass go on from a saved position, at any world size and batch size."""
        self._parts.checkpoints.load(state_dict)

    def explain(self) -> str:
        """Which path reads the samples and, if not the fast one, what prevents it."""
        return self._parts.router.explain(self._read_options())

    def stats(self) -> dict[str, float]:
        """`samples`, `seconds`, `samples_per_second` and `wait_fraction` of the latest pass.

        Unless it read plain local files, also `fetched_bytes`, `storage_wait_fraction` and
        `storage_is_limit`.
        """
        record = self._parts.last_used.history.latest
        return (Stopwatch() if record is None else record.stopwatch).figures()

    def _read_options(self) -> ReadOptions:
        self._attributes.follow_batch_size(self, self._parts.schedule)
        return self._finishing.added_to(self._attributes.read_options(self), self)


def _refuse_to_be_copied(loader: Loader[Any]) -> NoReturn:
    raise TypeError(
        "A Loader cannot be kept in Horovod's own TorchState, or pickled in an elastic job: it "
        "would not be rewound, and samples would be lost. Use hvd_data.elastic.TorchState."
    )
