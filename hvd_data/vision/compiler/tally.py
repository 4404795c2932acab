"""Noting what a thread has run natively, and where its time went, while `explain()` looks on."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

Result = TypeVar("Result")
CORE = "the core"


@dataclass
class Tally:
    native: dict[str, None] = field(default_factory=dict)  # names, in the order that they came
    seconds: Counter[str] = field(default_factory=Counter)  # each without what ran inside it


class _ThisThread(threading.local):
    tally: Tally | None = None


_OWN = _ThisThread()


@contextmanager
def tallying() -> Iterator[Tally]:
    _OWN.tally = tally = Tally()
    try:
        yield tally
    finally:
        _OWN.tally = None


def note_native(names: Iterable[str]) -> None:
    if _OWN.tally is not None:
        _OWN.tally.native |= dict.fromkeys(names)


def timed(name: str, function: Callable[..., Result], *arguments: Any) -> Result:
    if (tally := _OWN.tally) is None:
        return function(*arguments)
    start, before = time.thread_time(), tally.seconds.total()
    result = function(*arguments)
    inside = tally.seconds.total() - before
    tally.seconds[name] += time.thread_time() - start - inside  # type: ignore[assignment]
    return result
