"""The fast path: threads write samples straight into batches, and Python works once a batch."""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from hvd_data.engines.assembly import assemble, pinned, read_in_python
from hvd_data.engines.contract import Delivery, ReadOptions, Task
from hvd_data.engines.origins import BAD_INDEX
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.recognition import Recognition
from hvd_data.engines.threads import Job, Threads
from hvd_data.native.memory import BatchMemory
from hvd_data.native.request import Request
from hvd_data.order.keys import torch_seeds
from hvd_data.order.plan import ceil_div

_DEFAULT_PREFETCH = 2


def thread_count(options: ReadOptions) -> int:
    return max(options.num_workers, 1)


@dataclass
class _Started:
    task: Task
    job: Job | None  # None if the task's indices name no files
    is_early: bool = False  # begun before its pass, so its files may have changed since


class NativeEngine:
    def __init__(self, reader: SampleReader, found: Recognition, options: ReadOptions) -> None:
        self._reader, self._options = reader, options
        self._origin, self._program = found.origin, found.pipeline.program
        # A guess: samples of other shapes are made apart, and collated as on the general path.
        self._shapes = found.shapes
        self._memory = BatchMemory(options.pin_memory and torch.cuda.is_available())
        self._threads: Threads | None = None
        self._early: deque[_Started] = deque()

    def run(
        self, tasks: Iterator[Task], upcoming: Iterator[Task]
    ) -> Generator[Delivery, None, None]:
        if self._threads is None or not self._threads.are_here:
            self._threads, self._early = Threads(thread_count(self._options)), deque()
        threads = self._threads
        early, self._early = self._early, deque()
        started: deque[_Started] = deque()
        depth = 1
        try:
            while True:
                while len(started) < depth and (task := next(tasks, None)) is not None:
                    started.append(self._adopt(task, early) or self._start(threads, task))
                    depth = max(depth, self._depth_for(task))
                _abandon(threads, early)
                if not started:
                    return
                # Room is left only once this pass's tasks have run out.
                while len(started) + len(self._early) < depth:
                    if (task := next(upcoming, None)) is None:
                        break
                    self._early.append(self._start(threads, task, is_early=True))
                # No name holds the batch here, so its memory is free as soon as the loop drops it.
                yield self._finish(threads, started)
        finally:
            _abandon(threads, started)
            _abandon(threads, early)

    def _depth_for(self, task: Task) -> int:
        """The batch that the loop waits for, and enough after it to keep every thread busy."""
        to_fill_threads = ceil_div(thread_count(self._options), max(len(task.indices), 1))
        return 1 + (self._options.prefetch_factor or _DEFAULT_PREFETCH) * to_fill_threads

    def _start(self, threads: Threads, task: Task, is_early: bool = False) -> _Started:
        try:
            indices = self._origin.locate(task.indices)
            files = self._origin.files(indices)
        except BAD_INDEX:
            return _Started(task, None)
        outputs = [
            self._memory.tensor((len(indices), 3, *shape), form.dtype)
            for shape, form in zip(self._shapes or (), self._program.forms, strict=False)
            if not self._program.reports_padding
        ]
        self._memory.trim(2 * len(self._program.forms))
        request = Request(self._program, files, torch_seeds(task.keys), outputs)
        job = Job(request, self._origin, indices)
        threads.submit(job)
        return _Started(task, job, is_early)

    def _adopt(self, task: Task, early: deque[_Started]) -> _Started | None:
        """The first of the early jobs, if it is what this task asks for."""
        job = early[0].job if early else None
        if job is None or not np.array_equal(early[0].task.keys, task.keys):
            return None
        try:
            indices = self._origin.locate(task.indices)
            pairs = zip(self._origin.files(indices), job.request.files, strict=True)
            same = np.array_equal(indices, job.indices) and all(a.same_as(b) for a, b in pairs)
        except BAD_INDEX:
            return None
        return _Started(task, early.popleft().job, is_early=True) if same else None

    def _finish(self, threads: Threads, started: deque[_Started]) -> Delivery:
        """The job stays in `started` until it has ended, so that an interrupt abandons it."""
        while (job := started[0].job) is not None:
            threads.wait(job, self._options.timeout)
            if not started[0].is_early or job.request.is_fresh():
                break
            started[0] = self._start(threads, started[0].task)
        task = started.popleft().task
        if job is None:
            delivery = read_in_python(self._reader, task)
        else:
            if len(job.apart) > len(task.indices) / 2:
                self._shapes = next(iter(job.apart.values())).shapes
            delivery = assemble(self._reader, task, job)
        return pinned(delivery) if self._options.pin_memory else delivery


def _abandon(threads: Threads, unwanted: deque[_Started]) -> None:
    while unwanted:
        if (job := unwanted.pop().job) is not None:
            threads.abandon(job)
