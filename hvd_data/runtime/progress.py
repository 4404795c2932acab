"""A running count for work that turns out to be slow."""

import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from hvd_data.runtime.launcher import is_first_rank

T = TypeVar("T")

QUIET_SECONDS = 3.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 10.0


class Progress:
    """Silent at first, and on every rank but the first. A log gets whole lines."""

    def __init__(self, activity: str, unit: str) -> None:
        self._activity, self._unit = activity, unit
        self._count = 0
        self._shown = False
        self._due = time.monotonic() + QUIET_SECONDS

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._shown:
            self._show(last=True)

    def advance(self, count: int) -> None:
        self._count += count
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + (
                _TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS
            )
            if is_first_rank():
                self._shown = True
                self._show(last=False)

    def counted(self, items: Iterable[T]) -> Iterator[T]:
        remaining = iter(items)
        while chunk := list(islice(remaining, 512)):
            yield from chunk
            self.advance(len(chunk))

    def _show(self, last: bool) -> None:
        line = f"hvd_data: {self._activity}: {self._count:,} {self._unit}"
        ending = "\r" if sys.stderr.isatty() and not last else "\n"
        sys.stderr.write(line + ("       " if last else " so far") + ending)
        sys.stderr.flush()
