"""The general path: any dataset, on a plain `DataLoader` and its workers."""

import functools
import itertools
import traceback
from collections.abc import Generator, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from hvd_data.engines.contract import Delivery, ReadOptions, Task
from hvd_data.engines.diagnosis import causes
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.workers import TaskDataset, WorkerContext, start_worker, unchanged


class _Feed:
    """A sampler whose tasks can be exchanged, since persistent workers keep their loader's."""

    tasks: Iterator[Task]

    def __iter__(self) -> Iterator[Task]:
        return self.tasks


class GeneralEngine:
    def __init__(self, reader: SampleReader, options: ReadOptions) -> None:
        self._reader = reader
        self._options = options
        self._idle: DataLoader[Any] | None = None  # holds persistent workers between runs

    def run(
        self, tasks: Iterator[Task], upcoming: Iterator[Task]
    ) -> Generator[Delivery, None, None]:
        first = next(tasks, None)
        if first is None:
            return
        # A run that overlaps another gets workers of its own, or it would reset the other's.
        inner: Any = self._inner_loader() if self._idle is None else self._idle
        self._idle = None
        inner.sampler.tasks = itertools.chain([first], tasks)
        inner.generator.manual_seed(first.collate_key)  # the source of get_worker_info().seed
        try:
            yield from itertools.starmap(Delivery, inner)
        except GeneratorExit:
            pass
        except BaseException as error:
            del inner
            if self._options.num_workers:
                _release_frames(error)
            raise
        if self._options.persistent_workers:
            inner.sampler.tasks = iter(())
            self._idle = inner

    def _inner_loader(self) -> DataLoader[Any]:
        options = self._options
        worker_options: dict[str, Any] = {}
        if options.num_workers:
            worker_options = {
                "timeout": options.timeout,
                "worker_init_fn": functools.partial(start_worker, options.worker_init_fn),
                "multiprocessing_context": WorkerContext(options.multiprocessing_context),
                "prefetch_factor": options.prefetch_factor,
                "persistent_workers": options.persistent_workers,
            }
        if options.pin_memory_device:
            worker_options["pin_memory_device"] = options.pin_memory_device
        dataset: Any = TaskDataset(self._reader, options.collate_fn, bool(options.num_workers))
        return DataLoader(
            dataset,
            batch_size=None,
            sampler=_Feed(),
            num_workers=options.num_workers,
            collate_fn=unchanged,
            pin_memory=options.pin_memory,
            generator=torch.Generator(),  # without one, iter() draws from the global generator
            **worker_options,
        )


def _release_frames(error: BaseException) -> None:
    """Workers stop when their iterator is dropped, and the traceback's frames hold it."""
    for cause in causes(error):
        traceback.clear_frames(cause.__traceback__)
