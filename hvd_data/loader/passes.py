"""One pass over the data: the iterator that a loop holds, and the stream that chains them."""

import collections
import sys
import time
from collections.abc import Generator, Iterator
from typing import Any

from hvd_data.engines.contract import ReadOptions, Task
from hvd_data.engines.diagnosis import machine_advice
from hvd_data.loader.cursor import Mark
from hvd_data.loader.loops import Loop, loop_around
from hvd_data.loader.relay import EpochRelay
from hvd_data.loader.service import Service
from hvd_data.order.keys import Purpose, derive, sample_keys
from hvd_data.order.plan import Plan, Step


class Pass:
    _reading = False  # until __init__ has something to close

    def __init__(self, service: Service, options: ReadOptions, streaming: bool = False) -> None:
        self._service, self._options = service, options
        self._plan = service.checked_plan()
        self._engine = service.router.engine(options)
        self.progress = service.cursor.begin(streaming)
        self.start = self.progress.mark
        self._record = service.new_record(self._plan, self.start)
        self._batches_asked = 0
        self._answered_at = 0.0
        self._first_step: Step | None = None
        self._failed_step: Step | None = None
        self._read_from(self.start)

    def __iter__(self) -> "Pass":
        return self

    def __len__(self) -> int:
        return 0 if self.start.ended else self._plan.step_count(self.start.position)

    def __next__(self) -> Any:
        return self.advance(loop_around(sys._getframe().f_back))

    def __del__(self) -> None:
        # A loop over zip() ends without asking this pass again. If it had no more to give, it
        # ran out all the same; a `break` drops it from inside the loop's body instead.
        spent = self._reading and self.progress.mark.ended and not self.progress.counted
        if spent and (self.start.ended or loop_around(sys._getframe().f_back)):
            self._service.cursor.run_out(self.progress)
        self.close()

    def advance(self, loop: Loop | None) -> Any:
        if not self._reading and self._failed_step is None:
            raise StopIteration
        try:
            batch = self._next_batch(loop)
        except BaseException as error:
            self._service.remember(self.progress, self._record, failed=True)
            self.close()
            if isinstance(error, Exception) and (advice := machine_advice(error)):
                raise RuntimeError(f"{advice}\n{error}") from error
            raise
        if not self._reading:
            raise StopIteration
        return batch

    def close(self) -> None:
        if self._reading:
            self._reading = False
            self._deliveries.close()
            self._service.cursor.abandon(self.progress)

    def _read_from(self, mark: Mark) -> None:
        service = self._service
        # The tasks refer neither to this object nor to the service, so that dropping the iterator
        # stops the workers at once, and an engine that keeps its tasks does not keep itself alive.
        self._in_flight: collections.deque[Step] = collections.deque()
        keying = service.seed, service.schedule.world.rank
        steps = _steps(self._plan, mark, service.relay, self._in_flight)
        following = mark.epoch + service.training
        guessed = iter(()) if service.foreign else self._plan.steps(following, 0)
        self._deliveries = self._engine.run(
            _tasks(steps, mark.epoch, *keying), _tasks(guessed, following, *keying)
        )
        self._reading = True

    def _next_batch(self, loop: Loop | None) -> Any:
        service, cursor, progress = self._service, self._service.cursor, self.progress
        asked_at = time.perf_counter()
        cursor.ask(progress, loop)
        if self._failed_step is not None:
            # The script has caught a batch's error and asks for the next, as torch lets it.
            failed, self._failed_step = self._failed_step, None
            self._record.skip(failed)
            cursor.move(progress, failed.end, failed.last)
            self._read_from(progress.mark)
        self._batches_asked += 1
        if self._batches_asked > 1:
            cursor.count(progress)
        if service.agreement_is_due(self._batches_asked, progress.streaming):
            service.agree("iterating", self._record, self._first_step)
        waiting_since = time.perf_counter()
        try:
            batch, samples = self._receive()
        except BaseException:
            self._failed_step = self._in_flight[0] if self._in_flight else None
            raise
        now = time.perf_counter()
        self._record.stopwatch.add(samples, asked_at, now - waiting_since)
        if not samples:
            self._reading = False
            cursor.run_out(progress)
        elif self._answered_at:
            service.alarm.add(asked_at - self._answered_at, now - waiting_since)
        service.remember(progress, self._record)
        service.alarm.check(not samples, lambda: service.router.explain(self._options))
        self._answered_at = now
        return batch

    def _receive(self) -> tuple[Any, int]:
        """The next batch that is not empty, and its size; at the end, a size of 0."""
        for delivery in self._deliveries:
            self._service.tolerate(self._record, delivery)
            step = self._in_flight.popleft()
            self._first_step = self._first_step or step
            samples = self._record.add(step, list(delivery.errors))
            self._service.cursor.move(self.progress, step.end, step.last)
            if samples:
                return delivery.batch, samples
        if self._in_flight:
            raise RuntimeError(
                "The pass ended early, since a collate_fn or worker_init_fn raised StopIteration."
            )
        return None, 0


def stream(service: Service, options: ReadOptions, steps: int | None) -> Generator[Any, None, None]:
    given = 0
    while given != steps:
        current, given_before = Pass(service, options, streaming=True), given
        try:
            while given != steps and not service.cursor.has_left_behind(current.progress):
                try:
                    batch = current.advance(loop_around(sys._getframe()))
                except StopIteration:
                    break
                given += 1
                yield batch
        finally:
            current.close()
        if given == given_before and current.start == Mark(current.start.epoch):
            raise ValueError("This rank has no batches, so stream() would never yield one.")


def _steps(
    plan: Plan, start: Mark, relay: EpochRelay | None, in_flight: collections.deque[Step]
) -> Iterator[Step]:
    if start.ended:
        return
    if relay is not None:
        relay.tell_sampler(start.epoch)
    for step in plan.steps(start.epoch, start.position):
        in_flight.append(step)
        yield step


def _tasks(steps: Iterator[Step], epoch: int, seed: int, rank: int) -> Iterator[Task]:
    for step in steps:
        keys = sample_keys(seed, epoch, step.positions, step.indices)
        collate_key = derive(Purpose.COLLATE, seed, epoch, step.number, rank)
        yield Task(step.indices, keys, collate_key, step.spares)
