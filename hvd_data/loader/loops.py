"""Whether the `for` statement that began a pass is still running.

A loop with other passes inside it makes the same calls as an iterator that was left in a variable,
and only the caller tells them apart. A pass notes its caller once, at its first batch.
"""

import dis
import functools
import inspect
import sys
import threading
from enum import Enum, auto
from types import CodeType, FrameType

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Loop(Enum):
    NONE = auto()  # `next` asks for the batches, or another thread does
    IN_BODY = auto()
    ENDING = auto()  # it is asking its iterator, or dropping one that has run out
    LEFT = auto()


class CallSite:
    """The statement that asks for a batch, seen through wrappers such as a progress bar."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.functions: list[tuple[str, str]] = []  # the module and name of each caller
        # Generators from the inside out, then a plain function. A frame itself is not held, since
        # it would keep the iterator alive.
        self._places: list[tuple[int, CodeType, int]] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code, module = frame.f_code, frame.f_globals.get("__name__", "")
            if code.co_name != "__next__" and not module.startswith("hvd_data."):
                self.functions.append((module, code.co_name))
                self._places.append((id(frame), code, frame.f_lasti))
                if not code.co_flags & _RESUMABLE or "CALL" in _instruction(code, frame.f_lasti)[0]:
                    break
            frame = frame.f_back

    def is_beside(self, other: "CallSite") -> bool:
        """Whether one statement asks both, as in a loop over a `zip`."""
        return self._places[-1:] == other._places[-1:]

    def loop(self) -> Loop:
        if threading.get_ident() != self.thread:
            return Loop.NONE
        for frame_id, code, asked_at in self._places:
            frame: FrameType | None = sys._getframe()
            while frame is not None and (id(frame) != frame_id or frame.f_code is not code):
                frame = frame.f_back
            name, head, body_end, exit_end, moved_from = _instruction(code, asked_at)
            is_asleep = frame is None or "YIELD" in _instruction(code, frame.f_lasti)[0]
            if code.co_flags & _RESUMABLE and (is_asleep or name != "FOR_ITER"):
                continue  # a wrapper, so the loop is further out
            if name != "FOR_ITER":
                break
            if frame is None:
                return Loop.LEFT
            if frame.f_lasti in head or body_end <= frame.f_lasti < exit_end:
                return Loop.ENDING
            is_inside = head.start <= frame.f_lasti < body_end or frame.f_lasti >= moved_from
            return Loop.IN_BODY if is_inside else Loop.LEFT
        return Loop.NONE


@functools.lru_cache(maxsize=256)
def _instruction(code: CodeType, offset: int) -> tuple[str, range, int, int, int]:
    """Its name and offsets. For a loop's head, also where the body ends, where the instructions
    that drop the iterator end, and from where on `except` blocks may belong to the body."""
    bytecode, size = dis.Bytecode(code), len(code.co_code)
    steps = [step for step in bytecode if step.opname != "EXTENDED_ARG"]
    # A frame may point at an instruction's prefix or its cache, so each gets a whole span.
    starts = [step.offset - 2 * (max(step.arg or 0, 1).bit_length() - 1 >> 3) for step in steps]
    spans = map(range, starts, [*starts[1:], size])
    step, span = next(pair for pair in zip(steps, spans, strict=True) if offset < pair[1].stop)
    if step.opname != "FOR_ITER":
        return step.opname, span, size, size, size
    end: int = step.argval
    after = (s.offset for s in steps if s.offset >= end and s.opname not in ("END_FOR", "POP_ITER"))
    moved = [size]
    if sys.version_info >= (3, 12):  # which puts every `except` block at the function's end
        moved += [entry.target for entry in bytecode.exception_entries if entry.target >= end]
    return step.opname, span, end, next(after, end), min(moved)
