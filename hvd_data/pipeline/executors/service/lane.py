"""Running a local executor on records that turn up one by one."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from hvd_data.order.plan import Step
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.executors import Executor

Tag = TypeVar("Tag")


class Lane(Generic[Tag]):
    """An executor takes a new record for each one that it gives, and stops when it gets none. So
    whenever `pick` has nothing for it, it gets a blank, which has no samples."""

    def __init__(self, executor: Executor, pick: Callable[[], tuple[Tag, Batch] | None]) -> None:
        self.pending: deque[Tag | None] = deque()  # None for a blank
        self._executor, self._pick = executor, pick
        self._results: Batches | None = None

    def advance(self) -> tuple[Tag | None, Batch | Exception]:
        """Wait for the oldest pending record. After an error, no other is pending any more."""
        self._results = self._results or self._executor.run(self._records(), iter(()))
        try:
            result = next(self._results, None)
            if result is None:
                raise RuntimeError("A collate_fn or worker_init_fn raised StopIteration.")
        except Exception as error:
            tag = self.pending[0] if self.pending else None
            self.close()
            return tag, error
        return self.pending.popleft(), result

    def close(self) -> None:
        results, self._results = self._results, None
        self.pending.clear()
        if results is not None:
            results.close()

    def _records(self) -> Iterator[Batch]:
        while True:
            tag, batch = self._pick() or (None, _blank())
            self.pending.append(tag)
            yield replace(batch, errors={})


def _blank() -> Batch:
    none = np.empty(0, np.int64)
    return Batch(Step(0, none, none, 0, 0, False, keys=[]), 0, 0, 0)
