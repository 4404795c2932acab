"""One pass over the data: the iterator that a loop holds, and the stream that chains them."""

import collections
import dis
import sys
import time
from collections.abc import Generator, Iterator
from types import FrameType
from typing import Any

from hvd_data.loader.cursor import Mark
from hvd_data.loader.diagnosis import machine_advice
from hvd_data.loader.engine import ReadOptions, Task
from hvd_data.loader.service import Service
from hvd_data.order.keys import Purpose, derive, sample_keys
from hvd_data.order.plan import Plan, Step

_FOR_ITER = dis.opmap["FOR_ITER"]


class Pass:
    _closed = True  # until __init__ has something to close

    def __init__(self, service: Service, options: ReadOptions, streaming: bool = False) -> None:
        self._service, self._options = service, options
        self._plan = plan = service.checked_plan()
        engine = service.router.engine(options)
        self._progress = service.cursor.begin(streaming)
        self._closed = self._failed = False
        self.start = start = self._progress.mark
        self._record = service.new_record(plan, start)
        self._batches_given = 0
        self._answered_at = 0.0
        self._first_step: Step | None = None
        # The tasks hold no reference to this object, so dropping it stops the workers at once.
        self._in_flight: collections.deque[Step] = collections.deque()
        tasks = _tasks(service, plan, start, self._in_flight)
        upcoming: Iterator[Task] = iter(())
        if not service.foreign:
            upcoming = _tasks(service, plan, Mark(start.epoch + service.training), None)
        self._deliveries = engine.run(tasks, upcoming)

    def __iter__(self) -> "Pass":
        return self

    def __len__(self) -> int:
        return 0 if self.start.ended else self._plan.step_count(self.start.position)

    def __next__(self) -> Any:
        return self.advance(_is_looping(sys._getframe().f_back))

    def __del__(self) -> None:
        self.close()

    def advance(self, in_loop: bool) -> Any:
        if self._failed:
            raise RuntimeError(
                "This pass ended with an error and cannot go on. Start a new one, and pass "
                "max_errors= to the Loader to go on past unreadable samples."
            )
        if self._closed:
            raise StopIteration
        try:
            batch = self._next_batch(in_loop)
        except BaseException as error:
            self._failed = True
            self._service.remember(self._progress, self._record, failed=True)
            self.close()
            if isinstance(error, Exception) and (advice := machine_advice(error)):
                raise RuntimeError(f"{advice}\n{error}") from error
            raise
        if self._closed:
            raise StopIteration
        return batch

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._deliveries.close()
            self._service.cursor.abandon(self._progress)

    def _next_batch(self, in_loop: bool) -> Any:
        service, cursor, progress = self._service, self._service.cursor, self._progress
        asked_at = time.perf_counter()
        cursor.ask(progress, in_loop)
        if self._batches_given:
            cursor.count(progress)
        if self._batches_given == 1 and service.training:
            service.agree("iterating", self._record, self._first_step)
        waiting_since = time.perf_counter()
        batch, samples = self._receive()
        now = time.perf_counter()
        self._record.stopwatch.add(samples, asked_at, now - waiting_since)
        if not samples:
            self._closed = True
            cursor.run_out(progress)
        elif self._batches_given:
            service.alarm.add(asked_at - self._answered_at, now - waiting_since)
        service.remember(progress, self._record)
        service.alarm.check(not samples, lambda: service.router.explain(self._options))
        self._batches_given += 1
        self._answered_at = now
        return batch

    def _receive(self) -> tuple[Any, int]:
        """The next batch that is not empty, and its size; at the end, a size of 0."""
        for delivery in self._deliveries:
            step = self._in_flight.popleft()
            self._first_step = self._first_step or step
            self._service.tolerate(self._record, delivery)
            samples = self._record.add(step, list(delivery.errors))
            self._service.cursor.move(self._progress, step.end, step.last)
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
            while given != steps:
                try:
                    batch = current.advance(_is_looping(sys._getframe().f_back))
                except StopIteration:
                    break
                given += 1
                yield batch
        finally:
            current.close()
        if given == given_before and current.start == Mark(current.start.epoch):
            raise ValueError("This rank has no batches, so stream() would never yield one.")


def _tasks(
    service: Service, plan: Plan, start: Mark, in_flight: collections.deque[Step] | None
) -> Iterator[Task]:
    # The generator must not hold `service`: an engine that kept it would keep itself alive.
    seed, rank, relay = service.seed, service.schedule.world.rank, service.relay

    def generate() -> Iterator[Task]:
        if start.ended:
            return
        if relay is not None and in_flight is not None:
            relay.tell_sampler(start.epoch)
        for step in plan.steps(start.epoch, start.position):
            if in_flight is not None:
                in_flight.append(step)
            keys = sample_keys(seed, start.epoch, step.positions, step.indices)
            collate_key = derive(Purpose.COLLATE, seed, start.epoch, step.number, rank)
            yield Task(step.indices, keys, collate_key, step.spares)

    return generate()


def _is_looping(caller: FrameType | None) -> bool:
    """Whether a `for` statement asks for the batch, rather than a call of `next`.

    Nothing else tells a loop that has another pass inside it from an iterator that was peeked at
    and left in a variable.
    """
    return caller is not None and caller.f_code.co_code[caller.f_lasti] == _FOR_ITER
