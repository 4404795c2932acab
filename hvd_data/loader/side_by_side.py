"""Passes of several loaders that one loop takes together, as in `zip(first, second)`."""

import collections
import weakref
from typing import Any

from hvd_data.loader.cursor import Cursor, Mark, Position
from hvd_data.loader.loops import CallSite
from hvd_data.order.plan import Step

_COMPARED, _ENOUGH = 8, 4  # indices

_members: "weakref.WeakSet[Member]" = weakref.WeakSet()
# The latest first batches of loaders that shuffle without a seed: whose, and which.
_shuffles: collections.deque[tuple["weakref.ref[Cursor]", Any]] = collections.deque(maxlen=8)


class Member:
    """A pass, from `iter(loader)` on. `zip` ends at its first empty iterator and never asks the
    others again, so the one that ends tells them."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._begun_before = weakref.WeakSet(one for one in _members if one.position is not None)
        self.position: Position | None = None
        self._opening: tuple[Any, list[int]] | None = None
        self.is_over = self._was_passed_over = False
        _members.add(self)

    def has_run_out(self) -> None:
        assert self.position is not None
        was_empty = self.position.start.ended  # it was resumed after its last batch
        for other in self._beside():
            assert other.position is not None
            other.position.is_cut_short = not other.position.is_stream
            if other.position.mark.ended:
                other._cursor.run_out(other.position)
        for other in list(_members) if was_empty else ():
            if other.position is None and other._is_resumed:
                other._was_passed_over, other.is_over = True, other._cursor.next.ended
                if other.is_over:
                    other._cursor.skip_epoch()

    def is_dropped(self) -> None:
        if self._was_passed_over and self.position is None and self._is_resumed:
            self._cursor.skip_epoch()

    def is_an_epoch_behind(self, site: CallSite) -> bool:
        """Whether it was resumed in an epoch that its `zip` has ended since.

        Behind a generator, such as a progress bar's, it was not yet made when that happened.
        """
        return self._is_resumed and any(
            other.position is not None
            and other.position.site.is_beside(site)
            and other.position.start == Mark(self._cursor.next.epoch + 1)
            and len(other.position.marks) == 2
            for other in self._begun_before
        )

    def check_independent(self, step: Step, shuffle: tuple[int, ...], length: int) -> None:
        """For a pass's first two steps, where its loader shuffles and was given no seed."""
        indices = step.indices[:_COMPARED].tolist()
        if self._opening is None:
            self._opening = (shuffle, length), indices
            if any(self._begins_as(other) for other in self._beside()):
                _refuse()
        _shuffles.append((own := weakref.ref(self._cursor), (shuffle, indices)))
        for other in {owner for owner, _ in _shuffles if owner() is not None} - {own}:
            turns = [turn for turn in _shuffles if turn[0] in (own, other)][-4:]
            if [owner for owner, _ in turns] == [other, own, other, own]:
                first, second, third, fourth = (batch for _, batch in turns)
                if first == second != third == fourth:
                    _refuse()

    @property
    def _is_resumed(self) -> bool:
        return self._cursor.is_just_loaded and self._cursor.next.position > 0

    def _begins_as(self, other: "Member") -> bool:
        if self._opening is None or other._opening is None or other._cursor is self._cursor:
            return False
        ((shuffle, length), own), ((their_shuffle, their_length), theirs) = (
            self._opening,
            other._opening,
        )
        count = min(len(own), len(theirs))
        # Nearly equal lengths give nearly equal orders.
        is_telling = length == their_length or count >= _ENOUGH
        return shuffle == their_shuffle and is_telling and own[:count] == theirs[:count]

    def _beside(self) -> list["Member"]:
        assert self.position is not None
        return [
            other
            for other in list(_members)
            if other is not self
            and other.position is not None
            and other._cursor.is_open(other.position)
            and other.position.site.is_beside(self.position.site)
        ]


def _refuse() -> None:
    raise ValueError(
        "Two equally long loaders run side by side, and neither has a seed=, so they shuffle alike "
        "and always pair the same samples. Give them different seeds to make them independent, or "
        "the same seed to keep them in step."
    )
