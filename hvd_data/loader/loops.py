"""Whether a `for` statement drives an iterator. Nothing else in the package looks at frames.

A loop with two passes inside it makes the same calls as an iterator that was left in a variable
before two later passes, and the manual promises them opposite things. Only the caller tells them
apart. This reads where it stands, and where a loop's instructions begin and end.
"""

import dis
import functools
import inspect
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from types import CodeType, FrameType
from typing import NamedTuple

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Driver(Enum):
    """What is asking a pass for its batches."""

    LOOP = auto()  # a `for` statement, which is still running
    GONE = auto()  # a `for` statement that has been left
    UNKNOWN = auto()  # a `for` statement that may be either
    HAND = auto()  # `next`, or something on another thread: its end cannot be seen


class _Site(NamedTuple):
    """A frame's place. It does not hold the frame, which would keep the iterator alive."""

    frame_id: int
    code: CodeType
    offset: int

    def offset_now(self) -> int | None:
        frame: FrameType | None = sys._getframe()
        while frame is not None and (id(frame) != self.frame_id or frame.f_code is not self.code):
            frame = frame.f_back
        return None if frame is None else frame.f_lasti


class Caller:
    """Who asked for a batch, through wrappers such as a progress bar."""

    def __init__(self) -> None:
        """The function that makes it is the one that was asked."""
        self.thread = threading.get_ident()
        self._sites: list[_Site] = []  # generators from the inside out, then a plain function
        frame = sys._getframe(1).f_back
        while frame is not None:
            if frame.f_code.co_name != "__next__":
                self._sites.append(_Site(id(frame), frame.f_code, frame.f_lasti))
                if not frame.f_code.co_flags & _RESUMABLE:
                    break
            frame = frame.f_back

    def driver(self) -> Driver:
        for site, offset in self._awake():
            if (loop := _loop_at(site.code, site.offset)) is not None:
                return Driver.GONE if offset is None else loop.driver_at(offset)
            # This code calls `next`, so a loop further out will never speak for the iterator.
            del self._sites[self._sites.index(site) :]
            break
        return Driver.HAND

    def is_still_asking(self, only_in_a_loop: bool) -> bool:
        """Whether the statement that asked is now asking its iterator, which may be a `zip`."""
        for site, offset in self._awake():
            if offset is None or site.code.co_code[offset] == dis.opmap["YIELD_VALUE"]:
                continue  # a wrapper that is being closed
            if (loop := _loop_at(site.code, site.offset)) is not None:
                return offset in loop.head or offset in loop.exit
            return offset == site.offset and not only_in_a_loop
        return False

    def has_begun_anew(self, later: "Caller") -> bool:
        """Whether the `for` statement that asked is the one that asks for a later pass."""
        for site, _ in self._awake():
            return site in later._sites and _loop_at(site.code, site.offset) is not None
        return False

    def _awake(self) -> Iterator[tuple[_Site, int | None]]:
        """Each site and where its frame is now. A suspended generator leaves it to its consumer."""
        for site in self._sites if threading.get_ident() == self.thread else ():
            offset = site.offset_now()
            if offset is not None or not site.code.co_flags & _RESUMABLE:
                yield site, offset


@dataclass(frozen=True)
class _Loop:
    """Offsets in a function's instructions."""

    head: range  # asks for the next item
    exit: range  # drops an iterator that has run out, where `head` does not
    moved_from: int  # from here on, blocks may belong to the loop although they lie outside it

    def driver_at(self, offset: int) -> Driver:
        if self.head.start <= offset < self.exit.stop:
            return Driver.LOOP
        return Driver.UNKNOWN if offset >= self.moved_from else Driver.GONE


@functools.lru_cache(maxsize=256)
def _loop_at(code: CodeType, offset: int) -> _Loop | None:
    bytecode = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname != "EXTENDED_ARG"]
    # A frame may point at an instruction's prefix or its cache, so each gets a whole span.
    starts = [step.offset - 2 * (max(step.arg or 0, 1).bit_length() - 1 >> 3) for step in steps]
    for step, start, stop in zip(steps, starts, [*starts[1:], len(code.co_code)], strict=True):
        if start <= offset < stop and step.opname == "FOR_ITER":
            break
    else:
        return None
    end: int = step.argval
    after = (s.offset for s in steps if s.offset >= end and s.opname not in ("END_FOR", "POP_ITER"))
    moved = [len(code.co_code)]
    if sys.version_info >= (3, 12):  # which puts every `except` block at the function's end
        moved += [entry.target for entry in bytecode.exception_entries if entry.target >= end]
    return _Loop(range(start, stop), range(end, next(after, end)), min(moved))
