"""The loader itself. `hvd_data.Loader` adds what frameworks need of it."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from hvd_data.arguments import checked_seed, whole_number
from hvd_data.datasets.composed.parts import check_parts
from hvd_data.loader import pickling
from hvd_data.loader.agreement import check_agreement
from hvd_data.loader.attributes import Attributes, worker_arguments
from hvd_data.loader.epochs import Epochs
from hvd_data.loader.gathering import gather
from hvd_data.loader.iterator import Pass
from hvd_data.loader.record import Record
from hvd_data.loader.sampler_views import view_class
from hvd_data.loader.schedules import ForeignSchedule
from hvd_data.loader.seeds import seed_from
from hvd_data.loader.settings import ONE, Settings, check_keywords
from hvd_data.loader.stats import Stopwatch
from hvd_data.loader.streams.iterator import StreamPass
from hvd_data.loader.streams.schedule import StreamSchedule
from hvd_data.old_names import old_names
from hvd_data.pipeline.blame import SampleError
from hvd_data.pipeline.chain import Chain
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.streams.chain import StreamChain
from hvd_data.runtime.world import World, job_world

Sample = TypeVar("Sample")

__getattr__ = old_names(__name__)


class PlainLoader(DataLoader[Sample]):
    """A `DataLoader` that divides the data among a job's ranks, and resumes exactly.

    In training, each loop over it is the next epoch, and each rank gets its share of a new shuffle.
    The other modes give every rank the whole dataset, in order. The batches depend only on the
    seed, the epoch and the position in it.

    Args:
        dataset: A map-style dataset, or a stream (an `IterableDataset`).
        batch_size: The samples in one rank's batch. None gives single samples, as in torch.
        shuffle: On in training and off otherwise, unless given. It may name an order: "blocks" or
            "full".
        sampler: Yields this rank's indices. To divide one that knows nothing of ranks, pass
            `hvd_data.sharded(sampler)`.
        batch_sampler: Like `sampler`, but yields whole batches of indices.
        num_workers: Processes, or threads on the fast path. The default is this rank's share of
            the cores, and 0 for a stream.
        collate_fn: Joins samples into a batch, as in torch. The fast path needs the default.
        pin_memory: Whether batches arrive in pinned memory. A CUDA `device` implies it.
        drop_last: Whether to drop a short last step. Otherwise training pads it to a multiple of
            the number of ranks.
        timeout: Seconds without a finished sample that are an error. None is 600, and 0 waits for
            ever.
        worker_init_fn: Runs in each worker, as in torch. The fast path needs None.
        multiprocessing_context: How workers are started, as in torch.
        generator: Gives the seed, in place of `seed`.
        global_batch_size: The samples in a step on all ranks together, in place of `batch_size`.
        mode: "train", which None means too, or for evaluation "val", "test", "demo" or "eval".
        shard: Whether each rank gets only its share. On in training and off otherwise.
        presharded: Whether each rank's dataset is its own share already.
        pad: Whether the ranks' shares are padded to equal lengths in evaluation.
        weights: One for each sample, or "balanced". An epoch then draws with replacement.
        seed: Decides the order and the random draws, and must be the same on every rank. None is 0,
            or the next unused seed if 0 would repeat an epoch that an earlier loader has given.
        max_errors: How many failed samples a rank tolerates in a pass.
        fast: False runs nothing natively. True makes leaving the fast path an error.
        world: A `World(rank, size)` to act in, in place of the job's.
        device: Where batches arrive.
        channels_last: Whether tensors of four dimensions get that memory format.
        batch_transform: Takes each batch, on the device, and returns the loop's.
        service: The address of other hosts that help to compute the batches. None takes it from
            HVD_DATA_SERVICE, and False uses none.
        **dataloader_options: The rest of `DataLoader`'s arguments, such as `prefetch_factor`.
    """

    def __init__(
        self,
        dataset: Dataset[Sample],
        batch_size: int | None = ONE,
        shuffle: bool | str | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float | None = None,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        global_batch_size: int | None = None,
        mode: str | None = None,
        shard: bool | None = None,
        presharded: bool = False,
        pad: bool = False,
        weights: Any = None,
        seed: int | None = None,
        max_errors: int = 0,
        fast: bool | None = None,
        world: World | None = None,
        device: torch.device | str | int | None = None,
        channels_last: bool = False,
        batch_transform: Callable[[Any], Any] | None = None,
        service: str | Literal[False] | None = None,
        **dataloader_options: Any,
    ) -> None:
        if dataloader_options:
            check_keywords(dataloader_options, PlainLoader)
        subclass_names = set(vars(self))
        self.world = world or job_world(communicates=shard is not False)
        self._given = Settings(
            dataset=dataset,
            batch_size=batch_size,
            global_batch_size=global_batch_size,
            mode=mode,
            shuffle=shuffle,
            drop_last=bool(drop_last),
            shard=shard,
            presharded=bool(presharded),
            pad=bool(pad),
            weights=weights,
            sampler=sampler,
            batch_sampler=batch_sampler,
            seed=None if seed is None else checked_seed(seed),
            world=world,
        )
        settings = self._given.checked()
        check_parts(dataset)
        self._epochs = epochs = Epochs(settings, seed_from(generator, seed))
        epochs.checked_plan()
        schedule = epochs.schedule
        self._chain: Any
        if isinstance(schedule, StreamSchedule):
            # Only the script knows whether a stream divides itself among workers.
            self._chain, num_workers = StreamChain(schedule.stream), num_workers or 0
        else:
            self._chain = Chain(dataset, schedule.substitutes if settings.fills_slots else None)
        self._is_streaming = False

        options = {
            "collate_fn": collate_fn,
            "pin_memory": pin_memory,
            "worker_init_fn": worker_init_fn,
            "multiprocessing_context": multiprocessing_context,
            **dataloader_options,
        }
        arguments = worker_arguments(num_workers, options)
        view = view_class(settings, batch_sampler is not None)(self, epochs)
        if batch_sampler is None:
            size = schedule.rank_batch_size if settings.is_batched else None
            shown = view if sampler is None and not settings.is_iterable else sampler
            super().__init__(dataset, size, sampler=shown, drop_last=drop_last, **arguments)
        else:
            super().__init__(dataset, batch_sampler=batch_sampler, **arguments)
            vars(self)["sampler"] = view  # DataLoader forbids assignment from here on
        # Frameworks copy a loader by its attributes, so `seed` is among them too.
        vars(self).update(seed=seed, timeout=timeout, generator=generator)
        self.mode, self.max_errors, self.fast = mode or "train", max_errors, fast
        self._attributes = Attributes(
            self,
            PlainLoader,
            has_automatic_workers=num_workers is None,
            device=device,
            channels_last=channels_last,
            batch_transform=batch_transform,
            service=service,
        )
        self._chain.check(self._options())
        self._built = {*vars(self), "_built"} - subclass_names

    _construct = __init__  # for an unpickled loader, whatever arguments a subclass takes

    @property
    def seed(self) -> int:
        """The seed in use, whether it was given, loaded with a state, or chosen by the loader."""
        return self._epochs.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        vars(self)["seed"] = seed  # the next pass refuses another one

    @property
    def epoch(self) -> int:
        """The epoch of the running loop, or else of the next one."""
        return self._epochs.cursor.mark.epoch

    @property
    def step(self) -> int:
        """How many steps of the current epoch are done."""
        return self._epochs.plan().step_at(self._epochs.cursor.mark.position)

    @property
    def errors(self) -> list[SampleError]:
        """This rank's failed samples in the latest pass, with `index`, `path` and `message`."""
        record = latest_record(self._reporting())
        return [] if record is None else list(record.errors.values())

    def __len__(self) -> int:
        self._attributes.follow_batch_size(self, self._epochs.schedule)
        return self._epochs.plan().step_count(0)

    def __iter__(self) -> Pass:  # type: ignore[override]
        is_stream, self._is_streaming = self._is_streaming, False
        kind = StreamPass if self._given.is_iterable else Pass
        return kind(self._epochs, self._chain, self._options, is_stream)

    def stream(self, steps: int | None = None) -> Generator[Any, None, None]:
        """Yield batches across epochs, from where the loader stands.

        Args:
            steps: How many batches to yield. None never ends.
        """
        return self._streamed(None if steps is None else whole_number("steps", steps, 0))

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A running pass is left alone.

        Args:
            epoch: Counts from 0. Naming the epoch of a state that was just loaded keeps its
                position.
        """
        self._epochs.set_epoch(epoch)
        if self._epochs.cursor.running is None:
            self._epochs.link.tell_sampler(self.epoch)

    def gather(self, values: Any) -> Any:
        """Return every rank's results of the last pass, in the dataset's order, without padding.

        All ranks must call it.

        Args:
            values: A tensor, an array, a list or a dict of those, with one entry for each sample
                that this rank received.
        """
        return gather_results(self._reporting(), values)

    def state_dict(self, step: int | None = None) -> dict[str, Any]:
        """Return the position after the last batch that the loop received, as a small dict.

        It is the same on all ranks, so one of them can save it.

        Args:
            step: How many of this epoch's steps were trained on. Pass it if something between the
                loader and the loop reads ahead.
        """
        return self._epochs.state(step)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved position, at any world size and batch size. Call it on every rank.

        Args:
            state_dict: What `state_dict()` returned, for the same dataset.
        """
        self._epochs.load(state_dict)

    def explain(self) -> str:
        """Say which path reads the samples, what prevents the fast one, and what to change."""
        return str(self._chain.explain(self._options()))

    def stats(self) -> dict[str, float]:
        """`samples`, `seconds`, `samples_per_second` and `wait_fraction` of the latest pass.

        Unless it read plain local files, also `fetched_bytes`, `storage_wait_fraction` and
        `storage_is_limit`. With a service, also `service_fraction`.
        """
        record = latest_record(self._reporting())
        return (Stopwatch() if record is None else record.stopwatch).figures()

    def __getstate__(self) -> dict[str, Any]:
        return pickling.pickled(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickling.unpickle(self, state)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if "_pickled" in vars(self) and not name.startswith("__"):
                pickling.build(self)
            return object.__getattribute__(self, name)  # which raises the usual error

    def _streamed(self, steps: int | None) -> Generator[Any, None, None]:
        given = empty_passes = 0
        while given != steps:
            batches, before = self._streaming_pass(), given
            for batch in batches:
                given += 1
                yield batch
                del batch
                if given == steps:
                    return
            empty_passes = empty_passes + 1 if given == before else 0
            if empty_passes == 2:  # the first may have been resumed at its end
                raise ValueError("This rank has no batches, so stream() would never yield one.")

    def _streaming_pass(self) -> Iterator[Any]:
        """Through `__iter__`, which a subclass may have made a generator."""
        self._is_streaming = True
        try:
            batches = iter(self)
            first = [next(batches)]
        except StopIteration:
            return
        finally:
            self._is_streaming = False
        yield first.pop()
        yield from batches

    def _options(self) -> Options:
        self._attributes.follow_batch_size(self, self._epochs.schedule)
        return self._attributes.options(self)

    def _current_arguments(self) -> dict[str, Any]:
        self._attributes.follow_batch_size(self, self._epochs.schedule)
        schedule, arguments = self._epochs.schedule, dict(vars(self._given))
        if self._given.batch_sampler is not None or schedule.batch_is_global:
            arguments["batch_size"] = None
        elif self._given.is_batched:
            arguments.update(batch_size=schedule.rank_batch_size, global_batch_size=None)
        return {**arguments, **self._attributes.arguments(self)}

    def _reporting(self) -> Epochs:
        """Whose last pass `errors`, `stats` and `gather` are about."""
        return self._epochs


def latest_record(epochs: Epochs) -> Record | None:
    """Of the running pass, or else of the last one."""
    running, last = epochs.cursor.running, epochs.cursor.last
    position = running if running and (running.counts or running.is_in_a_loop) else last
    return None if position is None else position.record


def gather_results(epochs: Epochs, values: Any) -> Any:
    settings, record = epochs.settings, latest_record(epochs)
    # A loader that never ran may have been replaced by a framework's copy, which is a shard.
    if not settings.sharded and (record is not None or job_world(communicates=False).size == 1):
        return values
    check_agreement("gathering", epochs, record)
    unmarked = isinstance(epochs.schedule, ForeignSchedule) and settings.pads_unmarked
    rows = None if record is None else record.rows()
    if rows is not None and settings.presharded and not settings.is_iterable:
        rows = rows.after_those_of(epochs.schedule.world.rank)
    return gather(epochs.schedule.world, rows, values, one_rank_per_index=unmarked)
