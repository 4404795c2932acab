"""The executor without workers: the loop's own thread reads each batch when it asks for it."""

import contextlib
import threading
from collections.abc import Iterator
from functools import cached_property, partial

from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.board import Board
from hvd_data.pipeline.reading import Reader
from hvd_data.runtime.alarm import Alarm
from hvd_data.runtime.deadline import Deadline, on_a_thread
from hvd_data.runtime.forking import broken_by_a_fork


class InlineExecutor:
    def __init__(self, reader: Reader, timeout: float) -> None:
        self._reader, self._timeout = reader, timeout

    def run(self, batches: Iterator[Batch], upcoming: Iterator[Batch]) -> Batches:
        reader = self._reader.anew(board=Board())
        with contextlib.closing(Alarm(Deadline(self._timeout).interval)) as alarm:
            for batch in batches:
                read = partial(reader.read, batch, reader.leaving_generators)
                check = partial(reader.board.check, Deadline(self._timeout), reader.dataset)
                if threading.current_thread() is threading.main_thread():
                    alarm.run(read, check)
                elif self._timeout and not self._holds_a_connection:
                    on_a_thread(read, check)  # since no signal would reach this one
                else:
                    read()
                yield batch

    @cached_property
    def _holds_a_connection(self) -> bool:
        """Which may serve only the thread that opened it."""
        return broken_by_a_fork(self._reader.dataset) is not None
