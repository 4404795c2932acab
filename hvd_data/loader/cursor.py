"""Where a loader stands, while any number of iterators come and go. No I/O, no world."""

import warnings
from dataclasses import dataclass
from typing import Any

from hvd_data.arguments import whole_number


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
    started: bool = False
    counted: bool = False
    in_loop: bool = False  # a `for` statement drives it, so it has not been left lying around
    redirected: bool = False  # `set_epoch` chose `following`
    overtaken: int = 0  # later passes that counted since this one last moved
    interruptions: int = 0

    @property
    def forgotten(self) -> bool:
        """An iterator in a variable, which the script seems to have left for later passes."""
        return not self.in_loop and self.overtaken > self.counted


class Cursor:
    """The outermost running pass speaks for the loader; passes inside it leave no trace."""

    def __init__(self, training: bool) -> None:
        self._training = training
        self._upcoming = Mark(0)
        self._loaded: Mark | None = None
        self._stopped: Mark | None = None
        self._open: list[Progress] = []
        self._peeks = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": []}

    @property
    def running(self) -> Progress | None:
        live = [progress for progress in self._open if progress.started and not progress.forgotten]
        return next((p for p in live if p.counted or p.in_loop), live[-1] if live else None)

    @property
    def mark(self) -> Mark:
        """The running pass's place, or else the next one's."""
        return self._upcoming if (running := self.running) is None else running.mark

    def saved_mark(self) -> Mark:
        running = self.running
        if running is None:
            return self._stopped or self._upcoming
        if running.overtaken and not running.in_loop:
            _warn(
                "The state describes an earlier iterator of this loader that is still alive, not "
                "the latest pass. If that iterator is finished with, `del` it."
            )
        return running.mark

    def snapshot(self, before_batch_in_hand: bool) -> tuple[Mark, Mark | None]:
        """The arguments of a `load` after which the script goes on as it would have."""
        if (running := self.running) is None:
            return self._upcoming, self._stopped
        return running.before if before_batch_in_hand else running.mark, None

    def set_epoch(self, epoch: int) -> None:
        mark = Mark(whole_number("epoch", epoch, 0))
        keeps_position = self._loaded is not None and self._loaded.epoch == mark.epoch
        self._upcoming = self._loaded if self._loaded and keeps_position else mark
        self._stopped, self._peeks = None, 0
        for progress in self._open:
            progress.following, progress.redirected = mark, True

    def load(self, mark: Mark, stopped: Mark | None = None) -> None:
        self._upcoming = self._loaded = mark
        self._stopped, self._open, self._peeks = stopped, [], 0

    def begin(self, streaming: bool) -> Progress:
        start = self._upcoming
        progress = Progress(start, start, start if streaming else self._after(start), streaming)
        if streaming:
            self._open = [other for other in self._open if not other.streaming]
        self._open.append(progress)
        return progress

    def ask(self, progress: Progress, in_loop: bool) -> None:
        """The loop wants a batch of this pass."""
        if progress.overtaken and not progress.redirected and self._training:
            progress.interruptions += 1
            if progress.interruptions == 2:
                _warn(
                    "Passes that run inside another pass of the same loader do not advance its "
                    "epoch, so they repeat one order. Give each use a loader of its own."
                )
        progress.started, progress.in_loop, progress.overtaken = True, in_loop, 0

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
        elif not succeeded and (progress.in_loop or not progress.overtaken):
            self._upcoming = progress.following
            self._stopped = None if progress.streaming else progress.mark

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
