"""Where a loader stands, while any number of passes come and go. No I/O, no world.

A pass goes through these phases. Its place is decided when it is first asked for a batch.

    start --> PEEKING --ask--> COUNTED --run_out, leave--> closed --ask--> open again
                 `--------------------------leave-------> closed, having changed nothing

Of the open passes, the outermost speaks for the loader. Whatever ran inside it is undone when it
is next asked for a batch.
"""

import threading
import warnings
from dataclasses import dataclass
from typing import Any

from hvd_data.arguments import whole_number
from hvd_data.loader.loops import Caller, Driver


@dataclass(frozen=True)
class Mark:
    epoch: int
    position: int = 0
    ended: bool = False  # the epoch's last batch was given, whatever a new batch size would leave


@dataclass(eq=False)
class PassState:
    mark: Mark  # after the batch in hand
    before: Mark  # before the batch in hand
    following: Mark  # where the next pass starts, if this one counts
    streaming: bool
    loads: int  # how many states had been loaded when it began
    caller: Caller
    undo: tuple[Mark, Mark | None, Mark | None]  # the cursor, should this stay a peek
    counted: bool = False
    redirected: bool = False  # something other than this pass chose `following`
    overtaken: int = 0  # later passes that have counted since it moved, and may not be inside it
    interrupted: bool = False  # whether any has, inside it or not
    interruptions: int = 0

    @property
    def in_a_loop(self) -> bool:
        return self.caller.driver() in (Driver.LOOP, Driver.UNKNOWN)

    @property
    def is_more_than_a_peek(self) -> bool:
        return self.counted or self.in_a_loop

    @property
    def is_forgotten(self) -> bool:
        """An iterator in a variable, which the script seems to have left for later passes."""
        return self.overtaken > self.counted and not self.in_a_loop


class Cursor:
    def __init__(self, training: bool) -> None:
        self.training = training
        self.upcoming = Mark(0)  # where a pass that starts now would start
        self.is_chosen = False  # whether the script has ever set an epoch or loaded a state
        self.ignores_sampler = False  # whose set_epoch a framework calls with a wrong count
        self.loaded: Mark | None = None  # until a pass counts
        self._stopped: Mark | None = None  # where a `break` or an exception left the last pass
        self._open: list[PassState] = []  # the oldest first
        self.loads = self._peeks = 0

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on where the running pass stands."""
        mark = self.mark
        return {**vars(self), "_open": [], "upcoming": mark, "loaded": mark}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "upcoming" in state:
            vars(self).update(state)
        else:  # pickled by version 0.1
            Cursor.__init__(self, state["_training"])
            self.load(state["_upcoming"], state["_stopped"])

    # Questions

    @property
    def running(self) -> PassState | None:
        self.notice_left_loops()
        live = [state for state in self._open if not state.is_forgotten]
        return next((s for s in live if s.is_more_than_a_peek), live[-1] if live else None)

    @property
    def mark(self) -> Mark:
        """The running pass's place, or else the next one's."""
        return self.upcoming if (running := self.running) is None else running.mark

    @property
    def was_interrupted(self) -> bool:
        return self._stopped is not None

    @property
    def is_just_loaded(self) -> bool:
        return self.loaded == self.upcoming

    def saved_mark(self) -> Mark:
        """What a state says, with a warning wherever that may be wrong."""
        running = self.running
        if any(
            s.overtaken and s.is_more_than_a_peek and s.caller.driver() is not Driver.LOOP
            for s in self._open
        ):
            _warn(
                "An earlier iterator of this loader is still alive, so the state may describe the "
                "wrong pass. If that iterator is finished with, `del` it."
            )
        elif running is not None and running.caller.thread != threading.get_ident():
            _warn(
                "Another thread takes this loader's batches, so the state counts those that the "
                "loop has not trained on yet. Call state_dict() in that thread, after each batch, "
                "and pass it along with the batch; or leave prefetching to the loader."
            )
        return self._stopped or self.upcoming if running is None else running.mark

    def snapshot(self, before_batch_in_hand: bool) -> tuple[Mark, Mark | None]:
        """The arguments of a `load` after which the script goes on as it would have."""
        if (running := self.running) is None:
            return self.upcoming, self._stopped
        return running.before if before_batch_in_hand else running.mark, None

    def has_left_behind(self, stream: PassState) -> bool:
        """Whether a load, or what ran while this stream lay idle, has moved the cursor."""
        moved = stream not in self._open and self.upcoming != stream.following
        return moved or stream.loads != self.loads

    # What the script does to the loader

    def set_epoch(self, epoch: int) -> None:
        mark = Mark(whole_number("epoch", epoch, 0))
        self.notice_left_loops()
        self.upcoming = self.loaded if self.loaded and self.loaded.epoch == mark.epoch else mark
        self._stopped, self._peeks, self.is_chosen = None, 0, True
        for state in self._open:
            state.following, state.redirected = mark, True
            state.undo = self.upcoming, self.loaded, None

    def load(self, mark: Mark, stopped: Mark | None = None) -> None:
        self.upcoming = self.loaded = mark
        self._stopped, self._open, self._peeks, self.is_chosen = stopped, [], 0, True
        self.loads += 1

    # What happens to a pass

    def start(self, caller: Caller, streaming: bool) -> PassState:
        """A new pass is asked for its first batch."""
        self.notice_left_loops()
        for earlier in list(self._open):
            if earlier.counted and earlier.caller.has_begun_anew(caller):
                self.leave(earlier)
            elif streaming and earlier.streaming and not earlier.in_a_loop:
                self._open.remove(earlier)  # it lies in a variable, and this one takes over
        start = self.upcoming
        following = start if streaming else self._after(start)
        undo = start, self.loaded, self._stopped
        self._open.append(PassState(start, start, following, streaming, self.loads, caller, undo))
        return self._open[-1]

    def ask(self, state: PassState, caller: Caller) -> None:
        """A pass is asked for another batch, and so takes the cursor back."""
        if state.loads != self.loads:
            _warn("A pass goes on after load_state_dict(), which takes effect in the next pass.")
        elif state not in self._open:
            if state.counted or self.upcoming != state.before:
                state.redirected |= self.upcoming != state.following
                state.following = self.upcoming
            self._open.append(state)
        elif state.interrupted and not state.redirected and self.training:
            state.interruptions += 1
            if state.interruptions == 2:
                _warn(
                    "Passes that run inside another pass of the same loader do not advance its "
                    "epoch, so they repeat one order. Give each use a loader of its own."
                )
        state.caller, state.overtaken, state.interrupted = caller, 0, False
        self._count(state)

    def move(self, state: PassState, position: int, ended: bool) -> None:
        state.before, state.mark = state.mark, Mark(state.mark.epoch, position, ended)
        if state.streaming:
            if not state.redirected:
                state.following = self._after(state.mark) if ended else state.mark
            self._count(state)

    def run_out(self, state: PassState) -> None:
        if not state.redirected:
            state.following = self._after(state.mark)
        self._count(state)
        if state in self._open:
            self._open.remove(state)

    def leave(self, state: PassState) -> None:
        """A `break`, an exception, or the end of the iterator's life."""
        if state not in self._open:
            return
        succeeded = any(later.counted for later in self._open[self._open.index(state) + 1 :])
        self._open.remove(state)
        if not state.counted:
            if state.interrupted and not state.overtaken:
                self.upcoming, self.loaded, self._stopped = state.undo
            self._note_peek(state)
        elif not succeeded and (not state.overtaken or state.in_a_loop):
            self.upcoming = state.following
            self._stopped = None if state.streaming else state.mark

    def notice_left_loops(self) -> None:
        """A `break` ends a pass even if a variable keeps its iterator."""
        for state in [s for s in self._open if s.caller.driver() is Driver.GONE]:
            self.leave(state)

    def _count(self, state: PassState) -> None:
        first_time, state.counted = not state.counted, True
        if state not in self._open:
            return
        for earlier in self._open[: self._open.index(state)] if first_time else ():
            earlier.interrupted = True
            earlier.overtaken += earlier.caller.driver() is not Driver.LOOP
        self.upcoming, self.loaded, self._stopped, self._peeks = state.following, None, None, 0

    def _note_peek(self, state: PassState) -> None:
        if self.training and state.mark != state.before and not state.interrupted:
            self._peeks += 1
            if self._peeks == 2:
                _warn(
                    "The loader was peeked at again: next(iter(loader)) gives the same first batch "
                    "every time. To go on through the data, keep the iterator or use stream()."
                )

    def _after(self, mark: Mark) -> Mark:
        return Mark(mark.epoch + self.training)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
