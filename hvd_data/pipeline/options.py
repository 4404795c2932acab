"""How a pass is to be read. A script may change any of it between passes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Options:
    """`Loader`'s arguments of the same names, checked."""

    num_workers: int
    collate_fn: Callable[[Any], Any]
    pin_memory: bool
    timeout: float  # 0 is none
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: Any
    prefetch_factor: int | None
    persistent_workers: bool
    max_errors: int
    fast: bool | None
    device: torch.device | None
    channels_last: bool
    batch_transform: Callable[[Any], Any] | None
    is_batched: bool  # False with `batch_size=None`
    workers_were_asked_for: bool
    service: str | None  # its address
