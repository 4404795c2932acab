"""Where a loader stands, while its passes come and go. No I/O, no world.

Each pass owns a `Position`, and moves it. The cursor knows where the next pass starts, and which
of the open passes speaks for the loader. A pass *counts* once it is asked for a second batch;
until then it may be a peek, and has changed nothing.
"""

import collections
from dataclasses import dataclass, field
from typing import Any

from hvd_data.loader.loops import CallSite, Loop

_FREE_PEEKS = 3
_MARKS_KEPT = 4096  # more than any wrapper reads ahead
_BOOKMARKS_KEPT = 64  # each may hold every rank's state of its dataset


@dataclass(frozen=True)
class Mark:
    epoch: int
    position: int = 0
    ended: bool = False  # the epoch's last batch was given, whatever a new batch size would leave
    bookmark: Any = field(default=None, compare=False)  # within an `IterableDataset`


@dataclass(eq=False)
class Position:
    """One pass's."""

    start: Mark
    site: CallSite
    is_stream: bool
    record: Any = None  # what it has given
    counts: bool = False
    chosen: Mark | None = None  # where the next pass starts, if something else has said so
    overtaken: int = 0  # later passes that have counted since it was asked, and not inside its loop
    undo: "_Undo | None" = None  # should it stay a peek, although passes inside it have counted
    is_cut_short: bool = False  # a loader beside it has run out, which ends a `zip`
    is_void: bool = False  # a state was loaded, or another stream took over
    marks: collections.deque[Mark] = field(init=False)  # the latest, one for each step

    def __post_init__(self) -> None:
        self.marks = collections.deque([self.start], _MARKS_KEPT)

    @property
    def mark(self) -> Mark:
        """After the batch in hand."""
        return self.marks[-1]

    @property
    def is_in_a_loop(self) -> bool:
        return self.site.loop() in (Loop.IN_BODY, Loop.ENDING)

    @property
    def is_forgotten(self) -> bool:
        """An iterator in a variable, which the script has left for later passes."""
        return self.overtaken > self.counts and not self.is_in_a_loop


_Undo = tuple[Mark, Mark | None, Position | None]


class Cursor:
    def __init__(self, training: bool, peeks_go_on: bool) -> None:
        self._training, self._peeks_go_on = training, peeks_go_on
        self.next = Mark(0)  # where a pass that starts now would start
        self.loaded: Mark | None = None  # until a pass counts
        self.stopped: Position | None = None  # the last pass, if a `break` or an error ended it
        self.last: Position | None = None  # the last pass, not counting peeks after a real one
        self.is_chosen = False  # whether the script has ever set an epoch or loaded a state
        self._open: list[Position] = []  # the oldest first
        self._peeks = 0

    # Questions

    @property
    def running(self) -> Position | None:
        self.notice_left_loops()
        return self._outermost()

    @property
    def mark(self) -> Mark:
        """The running pass's place, or else the next one's."""
        return self.next if (running := self.running) is None else running.mark

    @property
    def is_just_loaded(self) -> bool:
        return self.loaded == self.next

    def is_open(self, position: Position) -> bool:
        return position in self._open

    def has_left_behind(self, position: Position) -> bool:
        """Whether a load, or what ran while this stream lay idle, has moved the cursor."""
        is_idle = position.is_stream and position.counts and position not in self._open
        return position.is_void or (is_idle and self.next != self.after(position))

    def to_be_saved(self) -> Position | None:
        """The pass that a state is of. None stands for the start of the next one."""
        if len(self._open) > 1 or any(one.is_cut_short for one in self._open):
            self.notice_left_loops()
        if (running := self._outermost()) is None:
            return self.stopped
        later = self._open[self._open.index(running) + 1 :]
        rivals = [one for one in later if one.counts or (len(one.marks) > 1 and one.is_in_a_loop)]
        if (running.overtaken or rivals) and not running.is_in_a_loop:
            raise RuntimeError(
                "Two passes over this loader are open, so it is unclear which one the state is "
                "of. If an earlier iterator is finished with, `del` it. If both are in use, give "
                "each a loader of its own."
            )
        return running

    def after(self, position: Position) -> Mark:
        """Where the pass that follows this one starts."""
        mark = position.mark
        is_within = position.is_stream and not mark.ended
        return position.chosen or (mark if is_within else self.epoch_after(mark))

    def epoch_after(self, mark: Mark) -> Mark:
        return Mark(mark.epoch + self._training)

    # What the script does to the loader

    def set_epoch(self, epoch: int) -> None:
        self.notice_left_loops()
        self.next = self.loaded if self.loaded and self.loaded.epoch == epoch else Mark(epoch)
        self.stopped, self._peeks, self.is_chosen = None, 0, True
        for one in self._open:
            one.chosen, one.undo = Mark(epoch), one.undo and (self.next, self.loaded, None)

    def load(self, mark: Mark, stopped: Mark | None = None) -> None:
        for one in (*self._open, self.stopped):
            if one is not None:
                one.is_void = True
        self.next = self.loaded = mark
        self.stopped = None if stopped is None else Position(stopped, CallSite(), is_stream=False)
        self._open, self._peeks, self.is_chosen = [], 0, True

    def skip_epoch(self) -> None:
        self.next, self.loaded, self.stopped = self.epoch_after(self.next), None, None

    # What happens to a pass

    def open(self, site: CallSite, is_stream: bool) -> Position:
        """A new pass is asked for its first batch."""
        self.notice_left_loops()
        for earlier in list(self._open):
            if earlier.counts and earlier.site.is_beside(site) and earlier.is_in_a_loop:
                self.leave(earlier)  # its loop has begun anew
            elif is_stream and earlier.is_stream and not earlier.is_in_a_loop:
                self._open.remove(earlier)  # it lies in a variable, and this one takes over
                earlier.is_void = True
        position = Position(self.next, site, is_stream)
        self._open.append(position)
        if self.last is None or not self.last.counts:
            self.last = position
        return position

    def ask(self, position: Position) -> None:
        """A pass is asked for another batch."""
        if position not in self._open or position.is_forgotten:
            stays = self.after(position) if position.counts else position.start
            position.chosen = position.chosen if self.next == stays else self.next
            self._open += [position] * (position not in self._open)
        position.overtaken, position.is_cut_short = 0, False
        self._count(position)

    def move(self, position: Position, end: int, is_last: bool, bookmark: Any = None) -> None:
        position.marks.append(Mark(position.start.epoch, end, is_last, bookmark))
        if bookmark is not None and len(position.marks) > _BOOKMARKS_KEPT:
            position.marks.popleft()
        if position.is_stream:
            self._count(position)
            self.next = self.after(position)

    def run_out(self, position: Position) -> None:
        if position in self._open:
            position.is_stream = False  # so that the next epoch follows
            self._count(position)
            self._open.remove(position)
            self.next, self._peeks = self.after(position), 0

    def leave(self, position: Position) -> None:
        """A `break`, an exception, or the end of the iterator's life."""
        if position.is_cut_short:
            self.run_out(position)
        if position not in self._open:
            return
        is_succeeded = any(one.counts for one in self._open[self._open.index(position) + 1 :])
        self._open.remove(position)
        if position.overtaken or is_succeeded:
            return
        if position.counts:
            self.next, self.last, self._peeks = self.after(position), position, 0
            self.stopped = None if position.is_stream else position
        elif position.undo is not None:
            self.next, self.loaded, self.stopped = position.undo
        elif len(position.marks) > 1 and position.chosen is None:
            self._note_peek(position)

    def notice_left_loops(self) -> None:
        """A `break` ends a pass even if a variable keeps its iterator."""
        for one in [one for one in self._open if one.site.loop() is Loop.LEFT]:
            self.leave(one)

    def _outermost(self) -> Position | None:
        live = [one for one in self._open if not one.is_forgotten]
        real = (one for one in live[:-1] if one.counts or one.is_in_a_loop)
        return next(real, live[-1] if live else None)

    def _count(self, position: Position) -> None:
        if not position.counts:
            position.counts, self._peeks = True, 0
            for earlier in self._open[: self._open.index(position)]:
                if not earlier.is_in_a_loop:
                    earlier.overtaken += 1
                elif earlier.undo is None:
                    earlier.undo = self.next, self.loaded, self.stopped
            self.next = self.after(position)
        self.loaded, self.stopped, self.last = None, None, position

    def _note_peek(self, position: Position) -> None:
        """A loop that takes each batch with `next(iter(loader))` must get through the data."""
        self._peeks += 1
        if self._peeks > _FREE_PEEKS and self._peeks_go_on and self.next == position.start:
            position.is_stream = True
            self.next, self.loaded, self.stopped = self.after(position), None, None
