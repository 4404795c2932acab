"""The fast path: threads write samples straight into batches, and Python works once a batch."""

import contextlib
import dataclasses
import sys
from collections import deque
from collections.abc import Generator, Iterator
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from hvd_data.datasets.composed.walk import BAD_INDEX, shares
from hvd_data.datasets.ingredients import Ingredients
from hvd_data.engines.assembly import assemble, pinned, read_in_python
from hvd_data.engines.contract import Delivery, ReadOptions, Task
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.threads import Job, Threads
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import Inputs
from hvd_data.native.memory import BatchMemory
from hvd_data.native.program import Program
from hvd_data.native.request import Request
from hvd_data.order.keys import Indices, generator_seeds
from hvd_data.order.plan import ceil_div
from hvd_data.pipeline.recognition import Recognition
from hvd_data.runtime.deadline import Deadline, TimedOut
from hvd_data.storage.held import holding

_DEFAULT_PREFETCH = 2
_WAITING_FOR_EACH, _MOST_WAITING = 48, 256


def thread_count(options: ReadOptions) -> int:
    return max(options.num_workers, 1)


@dataclass
class _Started:
    task: Task
    jobs: list[Job]  # one for each part of a concatenation; none if an index names no sample
    is_early: bool = False  # begun before its pass, so its files may have changed since


class NativeEngine:
    """For a dataset whose parts all have a pipeline, with outputs of the same forms."""

    def __init__(self, reader: SampleReader, found: Recognition, options: ReadOptions) -> None:
        self._reader, self._options = reader, options
        self._parts: dict[int, tuple[Ingredients, Program]] = {
            key: (part.ingredients, part.program) for key, part in found.datasets.items()
        }
        _, self._model = next(iter(self._parts.values()))
        # A guess: samples of other shapes are made one by one, and collated as on the general path.
        self._shapes = next(iter(found.datasets.values())).shapes
        self._memory = BatchMemory(options.pin_memory and torch.cuda.is_available())
        self._count = thread_count(options)
        self._threads: Threads | None = None
        self._early: deque[_Started] = deque()

    def add_threads(self) -> None:
        """For files that keep a thread waiting far longer than it works on them."""
        own = thread_count(self._options)
        if self._count == own:
            self._count = max(min(own * _WAITING_FOR_EACH, _MOST_WAITING), own + 1)
            self._threads = None

    def run(
        self, tasks: Iterator[Task], upcoming: Iterator[Task]
    ) -> Generator[Delivery, None, None]:
        if self._threads is None or not self._threads.are_here:
            self._threads, self._early = Threads(self._count), deque()
        threads = self._threads
        early, self._early = self._early, deque()
        started: deque[_Started] = deque()
        depth, is_exiting = 1, sys.is_finalizing  # at exit, this module's names may be gone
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
            if not is_exiting():
                _abandon(threads, started)
                _abandon(threads, early)

    def _depth_for(self, task: Task) -> int:
        """The batch that the loop waits for, and enough after it to keep every thread busy."""
        to_fill_threads = ceil_div(self._count, max(len(task.indices), 1))
        return 1 + (self._options.prefetch_factor or _DEFAULT_PREFETCH) * to_fill_threads

    def _located(self, indices: Indices) -> list[tuple[Ingredients, Program, Indices, Indices]]:
        """Each part that has some of these samples, with their rows and its own indices."""
        found = []
        for share in shares(self._reader.dataset, indices):
            ingredients, program = self._parts[id(share.dataset)]
            found.append((ingredients, program, share.rows, ingredients.locate(share.indices)))
        return found

    def _start(self, threads: Threads, task: Task, is_early: bool = False) -> _Started:
        try:
            located = self._located(task.indices)
            with holding(task.fetched):
                fetched = [_fetch(ingredients, indices) for ingredients, _, _, indices in located]
        except BAD_INDEX:
            return _Started(task, [])
        forms = self._model.forms if self._model.packaging.is_collatable else ()
        outputs = [
            form.empty(self._memory.tensor, shape, len(task.indices))
            for shape, form in zip(self._shapes or (), forms, strict=False)
        ]
        self._memory.trim(2 * len(self._model.forms))
        seeds, jobs = generator_seeds(task.keys), []
        for (ingredients, program, rows, indices), inputs in zip(located, fetched, strict=True):
            states = GeneratorStates(len(rows), program.draws_from) if ingredients.draws else None
            jobs.append(
                Job(Request(program, seeds[rows], states, outputs, rows), ingredients, indices)
            )
            jobs[-1].fetched = task.fetched
            threads.submit(jobs[-1], inputs)
        return _Started(task, jobs, is_early)

    def _adopt(self, task: Task, early: deque[_Started]) -> _Started | None:
        """The first of the early batches, if it is what this task asks for."""
        if not early or not early[0].jobs or not np.array_equal(early[0].task.keys, task.keys):
            return None
        try:
            located = self._located(task.indices)
        except BAD_INDEX:
            return None
        same = len(located) == len(early[0].jobs) and all(
            ingredients is job.ingredients
            and ingredients.draws == (job.request.states is not None)
            and np.array_equal(rows, job.request.rows)
            and np.array_equal(indices, job.indices)
            for (ingredients, _, rows, indices), job in zip(located, early[0].jobs, strict=True)
        )
        return _Started(task, early.popleft().jobs, is_early=True) if same else None

    def _finish(self, threads: Threads, started: deque[_Started]) -> Delivery:
        try:
            with holding(started[0].task.fetched):
                return self._finish_by(Deadline(self._options.timeout), threads, started)
        except TimedOut as error:
            _abandon(threads, self._early)
            raise RuntimeError(str(error)) from None

    def _finish_by(
        self, deadline: Deadline, threads: Threads, started: deque[_Started]
    ) -> Delivery:
        """The jobs stay in `started` until they have ended, so that an interrupt abandons them."""
        for job in started[0].jobs:
            if started[0].is_early:
                _do_again_what_changed(threads, job, deadline)
            threads.wait(job, deadline)
        task, jobs = started[0].task, started.popleft().jobs
        reader = dataclasses.replace(self._reader, fetch=partial(self._read_slowly, deadline))
        other_sized = [rendering for job in jobs for rendering in job.other_sized.values()]
        if len(other_sized) > len(task.indices) / 2:
            self._shapes = other_sized[0].shapes
        delivery = assemble(reader, task, jobs) if jobs else read_in_python(reader, task)
        return pinned(delivery) if self._options.pin_memory else delivery

    def _read_slowly(self, deadline: Deadline, dataset: Any, index: int) -> Any:
        """`dataset[index]`. Its draws need the loop's thread, but its files must not hold that."""
        try:
            ((ingredients, _, _, indices),) = self._located(np.array([index]))
        except BAD_INDEX:
            return self._reader.fetch(dataset, index)
        inner = int(indices[0])
        names = [source.path(inner) for source in ingredients.sources]
        images = deadline.run(partial(copy_context().run, ingredients.load, inner), names)
        return ingredients.sample(inner, ingredients.transform(*images))


def _fetch(ingredients: Ingredients, indices: Indices) -> list[Inputs]:
    return [source.fetch(indices) for source in ingredients.sources]


def _do_again_what_changed(threads: Threads, job: Job, deadline: Deadline) -> None:
    """The threads compare each input's version with the one that its row was made from."""
    with contextlib.suppress(Exception):  # a fetch that failed long ago gets another try
        threads.wait(job, deadline)
    job.forget_exceptions()
    threads.submit(job, _fetch(job.ingredients, job.indices), is_urgent=True)


def _abandon(threads: Threads, unwanted: deque[_Started]) -> None:
    while unwanted:
        for job in unwanted.pop().jobs:
            threads.abandon(job)
