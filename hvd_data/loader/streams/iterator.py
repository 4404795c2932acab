"""One pass over a stream."""

from typing import Any

from hvd_data.loader.cursor import Mark, Position
from hvd_data.loader.iterator import Pass
from hvd_data.loader.streams.evening import EvenedStream
from hvd_data.pipeline.batch import Batch, Batches


class StreamPass(Pass):
    _chain: Any  # a StreamChain
    _stream: EvenedStream

    def _start_chain(self, start: Mark) -> Batches:
        schedule: Any = self._epochs.schedule
        plan: Any = self._record.plan
        self._stream = EvenedStream(schedule, self._chain, plan, start, self._options)
        return self._stream.batches()

    def _move(self, position: Position, batch: Batch) -> None:
        self._epochs.cursor.move(position, batch.step.end, batch.step.last, self._stream.bookmark)

    def _stop_after(self, error: BaseException) -> None:
        """As a generator does, it ends with its first error."""
        super()._stop_after(error)
        self._member.is_over = True
