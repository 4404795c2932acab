"""One pass over the data: the iterator that a loop holds, and the stream that chains them."""

import itertools
import sys
import warnings
import weakref
from collections.abc import Callable, Generator
from typing import Any

from hvd_data.engines.contract import ReadOptions
from hvd_data.loader.cursor import Mark
from hvd_data.loader.loops import Caller
from hvd_data.loader.parts import Parts
from hvd_data.loader.running import RunningPass

# Of all loaders. `zip` ends at its first empty iterator, and never asks the others again.
_passes: "weakref.WeakValueDictionary[int, Pass]" = weakref.WeakValueDictionary()
_clock = itertools.count(1)


class Pass:
    """Nothing is decided until its first batch is asked for."""

    _running: RunningPass | None = None

    def __init__(self, parts: Parts, options: Callable[[], ReadOptions]) -> None:
        parts.settings.checked_plan(parts.schedule)
        self._parts, self._options = parts, options
        self._loads, self._asked_at = parts.cursor.loads, 0
        _passes[id(self)] = self

    def __iter__(self) -> "Pass":
        return self

    def __len__(self) -> int:
        if self._running is None:
            self._parts.cursor.notice_left_loops()
            start, plan = self._parts.cursor.upcoming, self._parts.schedule.plan()
        else:
            start, plan = self._running.record.start, self._running.record.plan
        return 0 if start.ended else plan.step_count(start.position)

    def __next__(self) -> Any:
        caller = Caller()
        asked_before, self._asked_at = self._asked_at, next(_clock)
        if self._running is None:
            if self._loads != self._parts.cursor.loads:
                warnings.warn(
                    "load_state_dict() takes effect in the next pass to give a batch, so it has "
                    "moved an iterator that was made before it. Load first, and then call iter().",
                    stacklevel=2,
                )
            self._running = RunningPass(self._parts, self._options(), caller, streaming=False)
        try:
            return self._running.advance(caller)
        except StopIteration:
            for reference in _passes.valuerefs():
                if (other := reference()) is not None and other is not self:
                    other._end_with(self._running, asked_before, caller)
            raise

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit, a script's variable may outlive the modules that the rest of this needs.
        if (running := self._running) is not None and not is_exiting():
            # `zip(range(n), loader)` drops it while asking, and a `break` from the loop's body.
            state = running.state
            if running.is_spent and state.caller.is_still_asking(not state.counted):
                running.run_out()
            running.close()

    def close(self) -> None:
        if self._running is not None:
            self._running.close()

    def _end_with(self, ended: RunningPass, asked_at: int, caller: Caller) -> None:
        """Another pass has run out. If this one is zipped with it and has no more, so has it."""
        if (running := self._running) is not None:
            in_step = 0 < asked_at < self._asked_at
            if in_step and running.is_spent and running.state.caller.is_still_asking(False):
                running.run_out()
        elif ended.record.start.ended and self._parts.cursor.upcoming.ended:  # both were resumed
            self._running = RunningPass(self._parts, self._options(), caller, streaming=False)
            self._running.run_out()


def stream(
    parts: Parts, options: Callable[[], ReadOptions], steps: int | None
) -> Generator[Any, None, None]:
    given = 0
    while given != steps:
        current, given_before = RunningPass(parts, options(), Caller(), streaming=True), given
        try:
            while given != steps and not parts.cursor.has_left_behind(current.state):
                try:
                    batch = current.advance(Caller())
                except StopIteration:
                    break
                given += 1
                yield batch
        finally:
            current.close()
        start = current.record.start
        if given == given_before and start == Mark(start.epoch):
            raise ValueError("This rank has no batches, so stream() would never yield one.")
