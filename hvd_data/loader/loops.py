"""Seeing whether a `for` statement drives an iterator, and whether it still does.

Nothing else tells a loop that has another pass inside it from an iterator that was left in a
variable. Where this cannot tell, the iterator is taken for one that is driven by `next`.
"""

import dis
import functools
import inspect
import sys
import threading
from dataclasses import dataclass
from types import CodeType, FrameType

_FOR_ITER = dis.opmap["FOR_ITER"]
_CACHE = dis.opmap.get("CACHE")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True)
class Loop:
    """A running `for` statement. It holds no frame, which would keep the iterator alive."""

    thread: int
    frame_id: int
    code: CodeType
    offset: int

    def is_running(self) -> bool:
        # From Python 3.12, a loop's `except` blocks lie outside its stretch of the bytecode.
        if threading.get_ident() != self.thread or sys.exc_info()[1] is not None:
            return True
        frame: FrameType | None = sys._getframe()
        while frame is not None and (id(frame) != self.frame_id or frame.f_code is not self.code):
            frame = frame.f_back
        return frame is not None and frame.f_lasti in _body(self.code, self.offset)


def loop_around(caller: FrameType | None) -> Loop | None:
    """The loop that is asking for an item, seen through wrappers such as a progress bar."""
    while caller is not None and (
        caller.f_code.co_flags & _RESUMABLE or caller.f_code.co_name == "__next__"
    ):
        caller = caller.f_back
    if caller is None:
        return None
    code, offset = caller.f_code, caller.f_lasti
    while code.co_code[offset] == _CACHE:  # Python 3.12 points past a loop over a generator
        offset -= 2
    if code.co_code[offset] != _FOR_ITER:
        return None
    return Loop(threading.get_ident(), id(caller), code, offset)


@functools.lru_cache(maxsize=64)
def _body(code: CodeType, offset: int) -> range:
    head = next(step for step in dis.get_instructions(code) if step.offset == offset)
    # A long body puts prefixes, which widen the jump, before the instruction.
    return range(offset - 4, head.argval)
