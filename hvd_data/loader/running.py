"""A pass that has begun: it takes batches from an engine, and moves the cursor."""

import collections
import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from hvd_data.engines.contract import ReadOptions, Task
from hvd_data.engines.diagnosis import machine_advice
from hvd_data.engines.fetching import Fetching
from hvd_data.loader.cursor import Mark
from hvd_data.loader.loops import Caller
from hvd_data.loader.parts import Parts
from hvd_data.loader.record import Record
from hvd_data.loader.relay import SamplerLink
from hvd_data.order.blocks import BlockOrder
from hvd_data.order.keys import Purpose, derive, sample_keys
from hvd_data.order.plan import Plan, Step
from hvd_data.order.strided import StridedPlan
from hvd_data.samplers.schedules import ForeignSchedule

_LEAST_AHEAD = 1024


class RunningPass:
    def __init__(self, parts: Parts, options: ReadOptions, caller: Caller, streaming: bool) -> None:
        self._parts, self._options = parts, options
        plan, identity = parts.settings.checked_plan(parts.schedule), parts.checkpoints.identity()
        with _outside_inference_mode():
            self._engine, self._finisher = parts.router.choose(options)
        parts.mixing.check(plan)
        parts.link.follow_elastic_sampler()
        self.state = parts.cursor.start(caller, streaming)
        self.record = Record.of(plan, self.state.mark, identity, parts.settings.fills_slots)
        parts.stand_in = None
        self._seen_indices: list[list[int]] | None = None
        if parts.index_keeper is not None:
            self._seen_indices = parts.index_keeper.seen_batch_indices = []
        self._is_open = False
        self._batches_asked = 0
        self._answered_at = 0.0
        self._first_step: Step | None = None
        self._failed_step: Step | None = None
        self._read_from(self.state.mark)

    def advance(self, caller: Caller) -> Any:
        if not self._is_open and self._failed_step is None:
            raise StopIteration
        try:
            with _outside_inference_mode():
                batch = self._next_batch(caller)
        except BaseException as error:
            self._parts.history.remember(self.state, self.record, failed=True)
            self.close()
            if isinstance(error, Exception) and (advice := machine_advice(error)):
                raise RuntimeError(f"{advice}\n{error}") from error
            raise
        if not self._is_open:
            raise StopIteration
        return batch

    @property
    def is_spent(self) -> bool:
        """Whether it has given its last batch, and was not asked again."""
        return self._is_open and self.state.mark.ended

    def run_out(self) -> None:
        self._parts.cursor.run_out(self.state)
        self._parts.history.remember(self.state, self.record)
        self.close()

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._deliveries.close()
            self._parts.cursor.leave(self.state)

    def _read_from(self, mark: Mark) -> None:
        parts, plan = self._parts, self.record.plan
        # The tasks refer neither to this object nor to the router, so that dropping the iterator
        # stops the workers at once, and an engine that keeps its tasks does not keep itself alive.
        self._in_flight: collections.deque[Step] = collections.deque()
        keying = parts.settings.seed, parts.schedule.world.rank
        steps = _steps(plan, mark, parts.link, self._in_flight)
        following = mark.epoch + parts.settings.training
        foreign = isinstance(parts.schedule, ForeignSchedule)
        guessed = iter(()) if foreign else plan.steps(following, 0)
        dataset, ranks = parts.settings.dataset, parts.schedule.world.size
        span, meter = 0 if foreign else _worth_looking_ahead(plan), self.record.stopwatch.meter
        fetching = Fetching(dataset, span, ranks, self._options.timeout, meter)
        run = partial(fetching.before, self._engine, upcoming=_tasks(guessed, following, *keying))
        self._deliveries = self._finisher.after(run, _tasks(steps, mark.epoch, *keying))
        self._is_open = True

    def _next_batch(self, caller: Caller) -> Any:
        parts, state, record = self._parts, self.state, self.record
        asked_at = time.perf_counter()
        self._batches_asked += 1
        if self._batches_asked > 1:
            parts.cursor.ask(state, caller)
        if self._failed_step is not None:
            # The script has caught a batch's error and asks for the next, as torch lets it.
            failed, self._failed_step = self._failed_step, None
            record.skip(failed)
            parts.cursor.move(state, failed.end, failed.last)
            self._read_from(state.mark)
        if parts.agreement.is_due(self._batches_asked, state):
            parts.agreement.check("iterating", record.identity, record, self._first_step)
            self._look_for_repetition()
        waiting_since = time.perf_counter()
        try:
            batch, samples = self._receive()
        except BaseException:
            self._failed_step = self._in_flight[0] if self._in_flight else None
            raise
        now = time.perf_counter()
        record.stopwatch.add(samples, asked_at, now - waiting_since)
        if not samples:
            self._is_open = False
            parts.cursor.run_out(state)
        elif self._answered_at:
            parts.starvation.add(asked_at - self._answered_at, now - waiting_since)
        parts.history.remember(state, record)
        parts.starvation.check(
            not samples, record.stopwatch, lambda: parts.router.explain(self._options)
        )
        self._answered_at = now
        return batch

    def _receive(self) -> tuple[Any, int]:
        """The next batch that is not empty, and its size; at the end, a size of 0."""
        for delivery in self._deliveries:
            self._parts.error_budget.spend(self.record, delivery)
            step = self._in_flight.popleft()
            self._first_step = self._first_step or step
            samples = self.record.add(step, list(delivery.errors))
            self._parts.cursor.move(self.state, step.end, step.last)
            if samples:
                if self._seen_indices is not None:
                    left_out = [] if self.record.substitutes else list(delivery.errors)
                    self._seen_indices.append(np.delete(step.indices, left_out).tolist())
                return delivery.batch, samples
        if self._in_flight:
            raise RuntimeError(
                "The pass ended early, since a collate_fn or worker_init_fn raised StopIteration."
            )
        return None, 0

    def _look_for_repetition(self) -> None:
        parts, step, world = self._parts, self._first_step, self._parts.schedule.world
        first = None if step is None else int(step.indices[0])
        # Loaders that read in different ways are being compared.
        way = type(self._engine), self._options.num_workers
        traits = self.record.identity, world.rank, world.size, first, way
        parts.repetition.note_pass(traits, parts.cursor.is_chosen)


@contextlib.contextmanager
def _outside_inference_mode() -> Iterator[None]:
    """Buffers, workers and prefetched batches outlive the caller's mode, and must not take it."""
    if torch.is_inference_mode_enabled():
        with torch.inference_mode(False), torch.no_grad():
            yield
    else:
        yield


def _worth_looking_ahead(plan: Plan) -> int:
    """In this rank's samples: far enough to see all the uses of a block."""
    if isinstance(plan, StridedPlan) and isinstance(plan.order, BlockOrder):
        return max(plan.order.layout.span // plan.size, _LEAST_AHEAD)
    return _LEAST_AHEAD


def _steps(
    plan: Plan, start: Mark, link: SamplerLink, in_flight: collections.deque[Step]
) -> Iterator[Step]:
    if start.ended:
        return
    link.tell_sampler(start.epoch)
    for step in plan.steps(start.epoch, start.position):
        in_flight.append(step)
        yield step


def _tasks(steps: Iterator[Step], epoch: int, seed: int, rank: int) -> Iterator[Task]:
    for step in steps:
        keys = sample_keys(seed, epoch, step.positions, step.indices)
        collate_key = derive(Purpose.COLLATE, seed, epoch, step.number, rank)
        yield Task(step.indices, keys, collate_key, step.spares)
