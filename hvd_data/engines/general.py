"""The general path: any dataset, on a plain `DataLoader` and its workers."""

import dataclasses
import functools
import itertools
import traceback
import warnings
from collections.abc import Generator, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from hvd_data.engines.contents import Snapshot
from hvd_data.engines.contract import Delivery, ReadOptions, Task
from hvd_data.engines.diagnosis import causes
from hvd_data.engines.own_generators import SeedingPipelines
from hvd_data.engines.read_board import ReadBoard
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.workers import TaskDataset, WorkerContext, start_worker, unchanged

_TIMED_OUT = "DataLoader timed out"


class _Feed:
    """A sampler whose tasks can be exchanged, since persistent workers keep their loader's."""

    tasks: Iterator[Task]

    def __iter__(self) -> Iterator[Task]:
        return self.tasks


class GeneralEngine:
    def __init__(self, reader: SampleReader, options: ReadOptions) -> None:
        self._reader = reader
        self._options = options
        self._idle: _Workers | None = None  # persistent ones, between runs

    def run(
        self, tasks: Iterator[Task], upcoming: Iterator[Task]
    ) -> Generator[Delivery, None, None]:
        first = next(tasks, None)
        if first is None:
            return
        # A run that overlaps another gets workers of its own, or it would reset the other's.
        workers, self._idle = self._idle, None
        if workers is not None and workers.are_outdated():
            workers = None
        workers = workers or _Workers(self._reader, self._options)
        workers.feed.tasks = itertools.chain([first], tasks)
        workers.generator.manual_seed(first.collate_key)  # the source of get_worker_info().seed
        try:
            yield from itertools.starmap(Delivery, workers.loader)
        except GeneratorExit:
            pass
        except BaseException as error:
            stuck = workers.end_if_stuck(error)
            del workers
            if self._options.num_workers:
                _release_frames(error)
            if stuck is not None:
                raise RuntimeError(stuck) from error
            raise
        if self._options.persistent_workers and self._options.num_workers:
            workers.feed.tasks = iter(())
            self._idle = workers


class _Workers:
    """An inner `DataLoader`, which has no workers where `num_workers` is 0."""

    def __init__(self, reader: SampleReader, options: ReadOptions) -> None:
        self._dataset = reader.dataset
        self._copied = (
            Snapshot(reader.dataset, options.collate_fn) if options.persistent_workers else None
        )
        self._collate_fn = options.collate_fn
        self._context = WorkerContext(options.multiprocessing_context)
        self._board: ReadBoard | None = None
        self.feed = _Feed()
        self.generator = torch.Generator()  # without one, iter() draws from the global generator
        reader = dataclasses.replace(reader, fetch=SeedingPipelines(reader.fetch))
        worker_options: dict[str, Any] = {}
        if options.num_workers:
            worker_options = {
                "timeout": options.timeout,
                "worker_init_fn": functools.partial(start_worker, options.worker_init_fn),
                "multiprocessing_context": self._context,
                "prefetch_factor": options.prefetch_factor,
                "persistent_workers": options.persistent_workers,
            }
            if options.timeout:
                self._board = ReadBoard(reader.fetch, options.num_workers)
                reader = dataclasses.replace(reader, fetch=self._board)
        elif options.timeout:
            warnings.warn(
                f"timeout={options.timeout} has no effect, since with num_workers=0 the general "
                "path reads in the loop's own thread. Pass num_workers=1 or more.",
                stacklevel=2,
            )
        if options.pin_memory_device:
            worker_options["pin_memory_device"] = options.pin_memory_device
        dataset: Any = TaskDataset(reader, options.collate_fn, bool(options.num_workers))
        self.loader: DataLoader[Any] = DataLoader(
            dataset,
            batch_size=None,
            sampler=self.feed,
            num_workers=options.num_workers,
            collate_fn=unchanged,
            pin_memory=options.pin_memory,
            generator=self.generator,
            **worker_options,
        )

    def are_outdated(self) -> bool:
        """Whether the script has changed what the workers hold a copy of."""
        return self._copied != Snapshot(self._dataset, self._collate_fn)

    def end_if_stuck(self, error: BaseException) -> str | None:
        """What to say, if `error` is torch's time-out."""
        if self._board is None or not str(error).startswith(_TIMED_OUT):
            return None
        advice = self._board.advice(self._dataset)
        self._context.terminate_workers()
        return f"{error}. {advice}"


def _release_frames(error: BaseException) -> None:
    """Workers stop when their iterator is dropped, and the traceback's frames hold it."""
    for cause in causes(error):
        traceback.clear_frames(cause.__traceback__)
