"""What each worker is reading, so that a time-out sees progress and can name the sample."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.data import get_worker_info

from hvd_data.pipeline.blame import sample_name
from hvd_data.runtime.deadline import Deadline

_UNNAMED = -(2**63)  # a key that is no whole number


class Board:
    """A row for each worker: its index, and a count that is odd while it reads."""

    def __init__(self, workers: int = 0) -> None:
        self._rows = torch.zeros(max(workers, 1), 2, dtype=torch.int64, device="cpu")
        if workers:
            self._rows.share_memory_()  # type: ignore[no-untyped-call]
        self.is_shared = bool(workers)
        self._own: Any = None  # this process's row

    def noting(self, index: Any) -> "Board":
        """`with board.noting(index):` goes around a read."""
        if self._own is None:
            worker = get_worker_info() if self.is_shared else None
            self._own = self._rows.numpy()[worker.id if worker else 0].data
        self._own[0] = index if type(index) is int and abs(index) < 2**63 else _UNNAMED
        return self

    def read_cheaply(self, dataset: Any, keys: Iterable[Any], samples: list[Any]) -> None:
        """Add each sample to `samples`. Only the change of index shows that one has ended."""
        with self.noting(None):
            own = self._own
            for key in keys:
                own[0] = key if type(key) is int else _UNNAMED
                samples.append(dataset[key])

    def __enter__(self) -> None:
        self._own[1] += 1

    def __exit__(self, *exception: object) -> None:
        self._own[1] += 1

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_own": None}

    def check(self, deadline: Deadline, dataset: Any) -> None:
        rows = self._rows.tolist()

        def being_read() -> list[str]:
            indices = [index for index, count in rows if count % 2]
            return ["a sample" if one == _UNNAMED else sample_name(dataset, one) for one in indices]

        deadline.check(being_read, progress=rows)
