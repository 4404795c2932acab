"""One pass over the data: the iterator that a loop holds."""

import atexit
import contextlib
import itertools
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from hvd_data.loader.agreement import check_agreement, opening_of
from hvd_data.loader.cursor import Mark, Position
from hvd_data.loader.epochs import Epochs
from hvd_data.loader.loops import CallSite, Loop
from hvd_data.loader.record import Record
from hvd_data.loader.side_by_side import Member
from hvd_data.loader.stalls import StallWatch, may_stall
from hvd_data.order.plan import Step
from hvd_data.pipeline.batch import Batch, Batches, planned
from hvd_data.pipeline.blame import with_collating_cure
from hvd_data.pipeline.chain import Chain
from hvd_data.pipeline.device import as_current, resolved
from hvd_data.pipeline.diagnosis import machine_advice
from hvd_data.pipeline.options import Options
from hvd_data.runtime.deadline import TimedOut

_passes: "weakref.WeakSet[Pass]" = weakref.WeakSet()
_AS_IT_IS = contextlib.nullcontext()


class Pass:
    """Nothing is decided until its first batch is asked for."""

    _position: Position | None = None
    _record: Record
    _asked: int  # how often
    _has_failed: bool  # whether the last answer was a batch's error
    _opening: int | None  # what the ranks compare of a foreign sampler
    _batches: Batches | None = None  # the running chain
    _watch: StallWatch | None = None

    def __init__(
        self, epochs: Epochs, chain: Chain, options: Callable[[], Options], is_stream: bool
    ) -> None:
        self._epochs, self._chain, self._options_now = epochs, chain, options
        self._is_stream = is_stream
        self._member = Member(epochs.cursor)
        self.index_log: list[list[Any]] | None = None  # gets each batch's indices, if it is set
        epochs.checked_plan()
        _passes.add(self)

    def __iter__(self) -> "Pass":
        return self

    def __len__(self) -> int:
        if self._position is None:
            self._epochs.cursor.notice_left_loops()
            start, plan = self._epochs.cursor.next, self._epochs.plan()
        else:
            start, plan = self._position.start, self._record.plan
        return 0 if start.ended else plan.step_count(start.position)

    def __next__(self) -> Any:
        if self._member.is_over:
            raise StopIteration
        asked_at = time.perf_counter()
        try:
            with _outside_inference_mode() if torch.is_inference_mode_enabled() else _AS_IT_IS:
                batch = self._advance(asked_at)
        except BaseException as error:
            self._stop_after(error)
            if isinstance(error, TimedOut):
                raise RuntimeError(str(error)) from None
            if isinstance(error, Exception) and (advice := machine_advice(error)):
                raise RuntimeError(f"{advice}\n{error}") from error
            if isinstance(error, Exception) and (explained := with_collating_cure(error)):
                raise explained.with_traceback(error.__traceback__) from None
            raise
        if batch is None:
            raise StopIteration
        # Nothing of ours holds the value, so its memory is free as soon as the loop drops it.
        value, batch.value = batch.value, None
        return value

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_exiting():
            return
        self._member.is_dropped()
        if (position := self._position) is not None and not self._member.is_over:
            # `zip(range(n), loader)` drops it while asking, and a `break` from the loop's body.
            if position.mark.ended and position.site.loop() is Loop.ENDING:
                self._epochs.cursor.run_out(position)
            self._stop()

    def close(self) -> None:
        """End the pass and its workers, as dropping the iterator does."""
        self._member.is_over = True
        self._stop()

    def _advance(self, asked_at: float) -> Batch | None:
        epochs, position = self._epochs, self._position
        if position is None or epochs.cursor.has_left_behind(position):
            position = self._begin()
        else:
            epochs.cursor.ask(position)
        self._asked += 1
        if self._has_failed:  # the script has caught a batch's error and goes on, as torch lets it
            self._has_failed = False
            if (step := next(self._steps, None)) is not None:
                self._record.skip(step)
                epochs.cursor.move(position, step.end, step.last)
        if epochs.agreement_is_due(self._asked, position.is_stream):
            check_agreement("iterating", epochs, self._record, self._opening)
        waiting_since = time.perf_counter()
        self._has_failed = True
        with as_current(self._options.device):
            batch, samples = self._receive(position)
        self._has_failed = False
        self._record.stopwatch.add(samples, asked_at, time.perf_counter() - waiting_since)
        if batch is not None and self._options.service is not None:
            self._record.stopwatch.add_served(samples * batch.is_served)
        if batch is None:
            epochs.cursor.run_out(position)
            self._member.has_run_out()
            self.close()
        elif self._watch is not None:
            self._watch.note_batch()
        epochs.note_progress(position, self._record.identity, batch is None)
        epochs.starvation.check(self._record.stopwatch, batch is None, self._explain)
        return batch

    def _begin(self) -> Position:
        self._stop()
        epochs, site = self._epochs, CallSite()
        self._options = resolved(self._options_now())
        epochs.link.follow_elastic_sampler()
        if not self._is_stream and self._member.is_an_epoch_behind(site):
            epochs.cursor.skip_epoch()
        plan, identity = epochs.checked_plan(), epochs.identity()
        self._asked, self._has_failed, self._opening = 0, False, None
        position = self._position = self._member.position = epochs.cursor.open(
            site, self._is_stream
        )
        start = position.start
        self._record = position.record = Record(plan, start, identity, epochs.settings.fills_slots)
        self._steps: Iterator[Step] = epochs.steps(plan, start)  # that the loop has yet to get
        self._opening = opening_of(epochs, self._steps_ahead)
        if may_stall(epochs, plan, start, self._options.max_errors):
            self._watch = StallWatch(epochs.schedule.world.rank)
        return position

    def _steps_ahead(self) -> Iterator[Step]:
        self._steps, ahead = itertools.tee(self._steps)
        return ahead

    def _start_chain(self, start: Mark) -> Batches:
        """It refers neither to this object nor to the loader, so that dropping the iterator stops
        the workers at once."""
        epochs, record = self._epochs, self._record
        seed, rank = record.identity.seed, epochs.schedule.world.rank
        following = epochs.cursor.epoch_after(start).epoch
        guessed = iter(()) if epochs.schedule.is_foreign else record.plan.steps(following, 0)
        return self._chain.run(
            planned(self._steps_ahead(), seed, start.epoch, rank),
            planned(guessed, seed, following, rank),
            self._options,
            epochs.lookahead(record.plan),
            record.stopwatch.meter,
        )

    def _receive(self, position: Position) -> tuple[Batch | None, int]:
        """The next batch that is not empty, and its size."""
        self._batches = self._batches or self._start_chain(position.start)
        for batch in self._batches:
            self._epochs.count_errors(self._record, batch, self._options.max_errors)
            if len(position.marks) <= 2 and (shuffle := self._epochs.unasked_shuffle(position)):
                self._member.check_independent(batch.step, shuffle, self._record.identity.length)
            given = self._record.add(batch)
            self._move(position, batch)
            if given:
                if self.index_log is not None:
                    self.index_log.append(list(map(batch.step.key, given)))
                return batch, len(given)
        if next(self._steps, None) is not None:
            raise RuntimeError(
                "The pass ended early, since a collate_fn or worker_init_fn raised StopIteration."
            )
        return None, 0

    def _move(self, position: Position, batch: Batch) -> None:
        next(self._steps)
        self._epochs.cursor.move(position, batch.step.end, batch.step.last)

    def _explain(self) -> str:
        return self._chain.explain(self._options)

    def _stop_after(self, error: BaseException) -> None:
        if (position := self._position) is not None:
            self._has_failed &= isinstance(error, Exception)  # or the batch is tried again
            self._epochs.cursor.last = position  # for `errors`, even if this was a peek
        self._stop()

    def _stop(self) -> None:
        batches, watch, self._batches, self._watch = self._batches, self._watch, None, None
        if watch is not None:
            watch.close()
        if batches is not None:
            batches.close()
        if self._position is not None:
            self._epochs.leave(self._position)


@atexit.register
def _close_all() -> None:
    """A script's variable may outlive the modules that closing a pass needs."""
    for one in list(_passes):
        with contextlib.suppress(ValueError):  # another thread is inside it
            one.close()


@contextlib.contextmanager
def _outside_inference_mode() -> Iterator[None]:
    """Buffers, workers and prefetched batches outlive the caller's mode, and must not take it."""
    with torch.inference_mode(False), torch.no_grad():
        yield
