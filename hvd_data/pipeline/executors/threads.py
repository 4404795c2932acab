"""The fast path's executor: threads write samples straight into batches, and Python works once a
batch."""

import operator
from collections import deque
from collections.abc import Iterator
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from hvd_data.advice import advise
from hvd_data.datasets.composed.walk import BAD_INDEX, shares
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.memory import BatchMemory
from hvd_data.native.request import Request
from hvd_data.order.keys import Indices, generator_seeds
from hvd_data.order.plan import ceil_div
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.executors.assembly import assemble
from hvd_data.pipeline.executors.thread_pool import Job, ThreadPool
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.reading import Reader
from hvd_data.pipeline.recognition import NativeDataset, Recognition
from hvd_data.runtime.deadline import Deadline, TimedOut
from hvd_data.seeding.own_generators import pipeline_seeds
from hvd_data.storage.held import holding

_DEFAULT_PREFETCH = 2
_WAITING_FOR_EACH, _MOST_WAITING = 48, 256


@dataclass
class _Started:
    batch: Batch
    jobs: list[Job]  # one for each part of a concatenation; none if an index names no sample
    is_early: bool = False  # begun before its pass, so its files may have changed since


class ThreadExecutor:
    """For a dataset whose parts all have a program, with outputs of the same forms."""

    def __init__(self, reader: Reader, found: Recognition, options: Options) -> None:
        self._reader, self._datasets, self._options = reader, found.datasets, options
        first = next(iter(found.datasets.values()))
        # A guess: samples of other shapes are made one by one, and collated as on the general path.
        self._model, self._shapes = first.program, first.shapes
        self._memory = BatchMemory(options.pin_memory and torch.cuda.is_available())
        self._count = max(options.num_workers, 1)
        self._pool: ThreadPool | None = None
        self._early: deque[_Started] = deque()

    def add_threads(self) -> None:
        """For files that keep a thread waiting far longer than it works on them."""
        if self._count == (own := max(self._options.num_workers, 1)):
            self._count = max(min(own * _WAITING_FOR_EACH, _MOST_WAITING), own + 1)
            self._pool = None

    def run(self, batches: Iterator[Batch], upcoming: Iterator[Batch]) -> Batches:
        if self._pool is None or not self._pool.is_here:
            self._pool, self._early = ThreadPool(self._count), deque()
        pool, reader = self._pool, self._reader.anew()
        early, self._early = self._early, deque()
        started: deque[_Started] = deque()
        depth = 1
        try:
            while True:
                while len(started) < depth and (batch := next(batches, None)) is not None:
                    started.append(self._adopt(batch, early) or self._start(pool, batch))
                    depth = max(depth, self._depth_for(batch))
                _abandon(pool, early)
                if not started:
                    return
                # Room is left only once this pass's batches have run out.
                while len(started) + len(self._early) < depth:
                    if (batch := next(upcoming, None)) is None:
                        break
                    self._early.append(self._start(pool, batch, is_early=True))
                yield self._finish(pool, reader, started)
        except TimedOut:
            _abandon(pool, self._early)
            raise
        finally:
            _abandon(pool, started)
            _abandon(pool, early)

    def _depth_for(self, batch: Batch) -> int:
        """The batch that the loop waits for, and enough after it to keep every thread busy."""
        to_fill_threads = ceil_div(self._count, batch.size or self._count)
        return 1 + (self._options.prefetch_factor or _DEFAULT_PREFETCH) * to_fill_threads

    def _located(self, indices: Indices) -> list[tuple[NativeDataset, Indices, Indices]]:
        """Each part that has some of these samples, with their rows and its own indices."""
        found = []
        for share in shares(self._reader.dataset, indices):
            own = self._datasets[id(share.dataset)]
            found.append((own, share.rows, own.ingredients.locate(share.indices)))
        return found

    def _start(self, pool: ThreadPool, batch: Batch, is_early: bool = False) -> _Started:
        if batch.step.keys is not None:
            return _Started(batch, [])
        forms = self._model.forms if self._model.packaging.is_collatable else ()
        outputs = [
            form.empty(self._memory.tensor, shape, batch.size)
            for shape, form in zip(self._shapes or (), forms, strict=False)
        ]
        self._memory.trim(2 * len(self._model.forms))
        seeds, jobs = generator_seeds(batch.keys), []
        try:
            for own, rows, indices in self._located(batch.step.indices):
                own_seeds, states = seeds[rows], None
                if own.has_own_generators:
                    own_seeds = pipeline_seeds(own_seeds)
                elif own.ingredients.draws:
                    states = GeneratorStates(len(rows), own.program.draws_from)
                request = Request(own.program, own_seeds, states, outputs, rows)
                jobs.append(Job(request, own.ingredients, indices, batch.fetched))
        except BAD_INDEX:
            return _Started(batch, [])
        for job in jobs:
            pool.submit(job)
        return _Started(batch, jobs, is_early)

    def _adopt(self, batch: Batch, early: deque[_Started]) -> _Started | None:
        """The first of the early batches, if it is what this record asks for."""
        if not early or not early[0].jobs or not np.array_equal(early[0].batch.keys, batch.keys):
            return None
        try:
            located = self._located(batch.step.indices)
        except BAD_INDEX:
            return None
        same = len(located) == len(early[0].jobs) and all(
            own.ingredients is job.ingredients
            and own.ingredients.draws == (job.request.states is not None)
            and np.array_equal(rows, job.request.rows)
            and np.array_equal(indices, job.indices)
            for (own, rows, indices), job in zip(located, early[0].jobs, strict=True)
        )
        return _Started(batch, early.popleft().jobs, is_early=True) if same else None

    def _finish(self, pool: ThreadPool, reader: Reader, started: deque[_Started]) -> Batch:
        """The jobs stay in `started` until they have ended, so that an interrupt abandons them."""
        deadline = Deadline(self._options.timeout)
        for job in started[0].jobs:
            pool.wait(job, deadline)
            if started[0].is_early:  # the threads do again only the rows whose files have changed
                job.forget_exceptions()
                pool.submit(job, is_urgent=True)
                pool.wait(job, deadline)
        batch, jobs = started[0].batch, started.popleft().jobs
        other_sized = [rendering for job in jobs for rendering in job.other_sized.values()]
        if len(other_sized) > batch.size / 2:
            self._shapes = other_sized[0].shapes
        with holding(batch.fetched):
            assemble(batch, jobs, reader, partial(self._read_slowly, deadline))
        return batch

    def _read_slowly(self, deadline: Deadline, index: Any) -> Any:
        """`dataset[index]`. Its draws need the loop's thread, but its files must not hold that."""
        try:
            ((own, _, indices),) = self._located(np.array([operator.index(index)]))
        except BAD_INDEX:
            return self._reader.dataset[index]
        ingredients = own.ingredients
        waiting = deque([int(indices[0]), *ingredients.tried_after(int(indices[0]))])
        while True:
            inner = waiting.popleft()
            names = [source.path(inner) for source in ingredients.sources]
            try:
                images = deadline.run(partial(copy_context().run, ingredients.load, inner), names)
            except OSError as error:
                if not waiting:
                    raise
                advise(f"The dataset skips {names[0]}, which cannot be read: {error}")
            else:
                return ingredients.sample(inner, ingredients.transformed(*images))


def _abandon(pool: ThreadPool, unwanted: deque[_Started]) -> None:
    while unwanted:
        for job in unwanted.pop().jobs:
            pool.abandon(job)
