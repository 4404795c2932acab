"""What computes batches: the loop's thread, torch's workers, the core's threads, other hosts."""

from collections.abc import Iterator
from typing import Protocol

from hvd_data.pipeline.batch import Batch, Batches


class Executor(Protocol):
    """It is built from a `Reader`, and knows nothing of epochs, ranks or positions.

    A batch's value is a pure function of the reader and the batch's record, and both pickle. So
    it may be computed anywhere, more than once, and in any order.
    """

    def run(self, batches: Iterator[Batch], upcoming: Iterator[Batch]) -> Batches:
        """Yield each record, or a copy, in order, as `Reader.read` would have filled it in.

        It takes records as far ahead as it likes. A batch's error is raised in its turn, and a
        wait ends by a `Deadline`. Closing the generator abandons the rest, and several runs may
        be open at once. `upcoming` is a guess at the next run's records, to start on early.
        A record without samples is a blank, and its value does not matter.
        """
