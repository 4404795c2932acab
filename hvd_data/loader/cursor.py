"""Where a loader stands, while any number of iterators come and go. No I/O, no world."""

import warnings
from dataclasses import dataclass
from typing import Any

from hvd_data.arguments import whole_number
from hvd_data.loader.loops import Loop


@dataclass(frozen=True)
class Mark:
    epoch: int
    position: int = 0
    ended: bool = False  # the epoch's last batch was given, whatever a new batch size would leave


@dataclass(eq=False)
class Progress:
    """One pass's own cursor."""

    mark: Mark  # after the batch in hand
    before: Mark  # before the batch in hand
    following: Mark  # where the next pass starts, if this one counts
    streaming: bool
    loads: int  # how many states had been loaded when it began
    loop: Loop | None = None  # the `for` statement that drives it, if one does
    started: bool = False
    counted: bool = False
    redirected: bool = False  # something other than this pass chose `following`
    overtaken: int = 0  # later passes that counted since this one last moved
    interruptions: int = 0

    @property
    def forgotten(self) -> bool:
        """An iterator in a variable, which the script seems to have left for later passes."""
        return self.loop is None and self.overtaken > self.counted


class Cursor:
    """The outermost running pass speaks for the loader; passes inside it leave no trace."""

    def __init__(self, training: bool) -> None:
        self._training = training
        self._upcoming = Mark(0)
        self._loaded: Mark | None = None
        self._stopped: Mark | None = None
        self._open: list[Progress] = []
        self._loads = self._peeks = 0

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on where the running pass stands."""
        mark = self.mark
        return {**vars(self), "_open": [], "_upcoming": mark, "_loaded": mark}

    @property
    def running(self) -> Progress | None:
        self._close_left_loops()
        live = [progress for progress in self._open if progress.started and not progress.forgotten]
        return next((p for p in live if p.counted or p.loop), live[-1] if live else None)

    @property
    def mark(self) -> Mark:
        """The running pass's place, or else the next one's."""
        return self._upcoming if (running := self.running) is None else running.mark

    def saved_mark(self) -> Mark:
        running = self.running
        if any(p.counted and p.overtaken and p.loop is None for p in self._open):
            _warn(
                "An earlier iterator of this loader is still alive, so the state may describe the "
                "wrong pass. If that iterator is finished with, `del` it."
            )
        return self._stopped or self._upcoming if running is None else running.mark

    def snapshot(self, before_batch_in_hand: bool) -> tuple[Mark, Mark | None]:
        """The arguments of a `load` after which the script goes on as it would have."""
        if (running := self.running) is None:
            return self._upcoming, self._stopped
        return running.before if before_batch_in_hand else running.mark, None

    def set_epoch(self, epoch: int) -> None:
        mark = Mark(whole_number("epoch", epoch, 0))
        self._close_left_loops()
        keeps_position = self._loaded is not None and self._loaded.epoch == mark.epoch
        self._upcoming = self._loaded if self._loaded and keeps_position else mark
        self._stopped, self._peeks = None, 0
        for progress in self._open:
            progress.following, progress.redirected = mark, True

    def load(self, mark: Mark, stopped: Mark | None = None) -> None:
        self._upcoming = self._loaded = mark
        self._stopped, self._open, self._peeks = stopped, [], 0
        self._loads += 1

    def begin(self, streaming: bool) -> Progress:
        self._close_left_loops()
        if streaming:  # it takes over from a stream that lies in a variable
            self._open = [other for other in self._open if other.loop or not other.streaming]
        start = self._upcoming
        following = start if streaming else self._after(start)
        self._open.append(Progress(start, start, following, streaming, self._loads))
        return self._open[-1]

    def has_left_behind(self, stream: Progress) -> bool:
        """Whether a load, or what ran while this stream lay idle, has moved the cursor."""
        moved = stream not in self._open and self._upcoming != stream.following
        return moved or stream.loads != self._loads

    def ask(self, progress: Progress, loop: Loop | None) -> None:
        """The script wants a batch of this pass."""
        if progress.loads != self._loads:
            _warn("A pass goes on after load_state_dict(), which takes effect in the next pass.")
        elif progress not in self._open:  # taken up again after its loop was left
            if progress.counted or self._upcoming != progress.before:
                progress.redirected |= self._upcoming != progress.following
                progress.following = self._upcoming
            self._open.append(progress)
        elif progress.overtaken and not progress.redirected and self._training:
            progress.interruptions += 1
            if progress.interruptions == 2:
                _warn(
                    "Passes that run inside another pass of the same loader do not advance its "
                    "epoch, so they repeat one order. Give each use a loader of its own."
                )
        if loop is not None and not progress.started:
            # The same statement has begun anew, so it has left the pass that it counted before.
            for earlier in [p for p in self._open if p.loop == loop and p.counted]:
                self.abandon(earlier)
        progress.started, progress.loop, progress.overtaken = True, loop, 0

    def count(self, progress: Progress) -> None:
        """The pass is more than a peek."""
        first_time, progress.counted = not progress.counted, True
        if progress not in self._open:
            return
        if first_time:
            for earlier in self._open[: self._open.index(progress)]:
                earlier.overtaken += 1
        self._upcoming, self._loaded, self._stopped, self._peeks = progress.following, None, None, 0

    def move(self, progress: Progress, position: int, ended: bool) -> None:
        progress.before, progress.mark = progress.mark, Mark(progress.mark.epoch, position, ended)
        if progress.streaming:
            if not progress.redirected:
                progress.following = self._after(progress.mark) if ended else progress.mark
            self.count(progress)

    def run_out(self, progress: Progress) -> None:
        if not progress.redirected:
            progress.following = self._after(progress.mark)
        self.count(progress)
        if progress in self._open:
            self._open.remove(progress)

    def abandon(self, progress: Progress) -> None:
        if progress not in self._open:
            return
        succeeded = any(later.counted for later in self._open[self._open.index(progress) + 1 :])
        self._open.remove(progress)
        if not progress.counted:
            self._note_peek(progress)
        elif not succeeded and (progress.loop or not progress.overtaken):
            self._upcoming = progress.following
            self._stopped = None if progress.streaming else progress.mark

    def _close_left_loops(self) -> None:
        """A `break` ends a pass even if a variable keeps its iterator."""
        for progress in [p for p in self._open if p.loop and not p.loop.is_running()]:
            self.abandon(progress)

    def _note_peek(self, progress: Progress) -> None:
        if self._training and progress.mark != progress.before and not progress.overtaken:
            self._peeks += 1
            if self._peeks == 2:
                _warn(
                    "The loader was peeked at again: next(iter(loader)) gives the same first batch "
                    "every time. To go on through the data, keep the iterator or use stream()."
                )

    def _after(self, mark: Mark) -> Mark:
        return Mark(mark.epoch + self._training)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
