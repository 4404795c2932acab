"""The executor for any dataset: a plain inner `DataLoader`, and its worker processes."""

import contextlib
import itertools
import traceback
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader

from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.board import Board
from hvd_data.pipeline.diagnosis import causes
from hvd_data.pipeline.executors.in_workers import (
    BatchDataset,
    WorkerContext,
    start_worker,
    unchanged,
)
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.reading import Reader
from hvd_data.runtime.contents import checksum
from hvd_data.runtime.deadline import Deadline, TimedOut
from hvd_data.runtime.forking import file_offsets

_NOT_YET = "DataLoader timed out"  # after which torch's iterator may be asked again


class WorkerExecutor:
    def __init__(self, reader: Reader, options: Options) -> None:
        self._reader, self._options = reader, options
        self._idle: _Workers | None = None  # persistent ones, between runs

    def run(self, batches: Iterator[Batch], upcoming: Iterator[Batch]) -> Batches:
        if (first := next(batches, None)) is None:
            return
        persistent = self._options.persistent_workers
        contents = checksum(self._reader.dataset, self._reader.collate_fn) if persistent else None
        # A run that overlaps another gets workers of its own, or it would reset the other's.
        workers, self._idle = self._idle, None
        try:
            if (
                workers is None
                or workers.contents != contents
                or not workers.restart(first, batches)
            ):
                workers = _Workers(self._reader, self._options, contents, first, batches)
            yield from iter(workers.next_batch, None)
        except GeneratorExit:
            pass
        except BaseException as error:
            workers = None
            _release_frames(error)
            raise
        if persistent and workers is not None:
            workers.feed.batches, self._idle = iter(()), workers


class _Feed:
    """A sampler whose records can be exchanged, since persistent workers keep their loader's."""

    def __init__(self, first: Batch, rest: Iterator[Batch]) -> None:
        self.batches: Iterator[Batch] = itertools.chain([first], rest)

    def __iter__(self) -> Iterator[Batch]:
        return self.batches


class _Workers:
    def __init__(
        self,
        reader: Reader,
        options: Options,
        contents: object,
        first: Batch,
        rest: Iterator[Batch],
    ) -> None:
        self.contents = contents  # of what they hold a copy of
        self.feed, self._options = _Feed(first, rest), options
        self._reader = reader = reader.anew(board=Board(options.num_workers))
        self._context = WorkerContext(options.multiprocessing_context)
        is_forked = self._context.get_start_method() == "fork"
        offsets = file_offsets(reader.dataset, reader.collate_fn) if is_forked else {}
        dataset: Any = BatchDataset(reader)
        self._loader: DataLoader[Any] = DataLoader(
            dataset,
            batch_size=None,
            sampler=self.feed,
            num_workers=options.num_workers,
            collate_fn=unchanged,
            pin_memory=options.pin_memory,
            timeout=Deadline(options.timeout).interval,
            worker_init_fn=partial(start_worker, offsets, options.worker_init_fn),
            multiprocessing_context=self._context,
            # The source of get_worker_info().seed, which would otherwise be the loop's generator.
            generator=torch.Generator().manual_seed(first.collate_key),
            prefetch_factor=options.prefetch_factor,
            persistent_workers=options.persistent_workers,
        )
        self._results = iter(self._loader)

    def restart(self, first: Batch, rest: Iterator[Batch]) -> bool:
        """False if they are still busy with batches that an earlier run left behind."""
        self.feed.batches = itertools.chain([first], rest)
        with _unless_late():
            self._results = iter(self._loader)
            return True
        self._context.terminate_workers()
        return False

    def next_batch(self) -> Batch | None:
        deadline = Deadline(self._options.timeout)
        try:
            while True:
                with _unless_late():
                    batch: Batch | None = next(self._results, None)
                    return batch
                self._reader.board.check(deadline, self._reader.dataset)
        except TimedOut:
            self._context.terminate_workers()
            raise


def _release_frames(error: BaseException) -> None:
    """Workers stop when their iterator is dropped, and the traceback's frames hold it."""
    for cause in causes(error):
        traceback.clear_frames(cause.__traceback__)


@contextlib.contextmanager
def _unless_late() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith(_NOT_YET):
            raise
