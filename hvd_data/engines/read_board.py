"""What each worker is reading, so that a time-out can name the sample."""

import time
from typing import Any

import torch
from torch.utils.data import get_worker_info

from hvd_data.engines.reading import Fetch, sample_name


class ReadBoard:
    """A fetch that notes, in shared memory, its index and when it began."""

    def __init__(self, fetch: Fetch, workers: int) -> None:
        self._fetch = fetch
        self._rows = torch.zeros(workers, 2, dtype=torch.int64, device="cpu")
        self._rows.share_memory_()  # type: ignore[no-untyped-call]

    def __call__(self, dataset: Any, index: int) -> Any:
        worker = get_worker_info()
        assert worker is not None
        row = self._rows.numpy()[worker.id]
        row[:] = index, time.monotonic_ns()
        try:
            return self._fetch(dataset, index)
        finally:
            row[1] = 0

    def advice(self, dataset: Any) -> str:
        reads = [(since, index) for index, since in self._rows.tolist() if since]
        if not reads:
            return (
                "No sample was being read: look at collate_fn and worker_init_fn, or raise timeout."
            )
        since, index = min(reads)
        return (
            f"A worker had been reading {sample_name(dataset, index)} for "
            f"{(time.monotonic_ns() - since) / 1e9:.1f} s. Check it and its disk, or raise timeout."
        )
