"""Reading cheap samples without seeding each, for as long as none of them draws.

Seeding three generators takes several times as long as reading a row of a tensor. A batch in which
a sample turns out to draw is read again under its seeds, so the result is the same either way.
"""

import contextlib
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from hvd_data.order.keys import Keys, generator_seeds
from hvd_data.order.plan import Step
from hvd_data.pipeline.board import Board
from hvd_data.runtime.contents import mentions
from hvd_data.seeding import set_seeds
from hvd_data.seeding.snapshot import Snapshot

_CHEAP_SECONDS = 500e-6  # of CPU for a sample; above it, seeding is not worth saving
# Code with such names may draw in a later batch, or look at a seed without moving its generator.
_MAY_DRAW = re.compile(
    "rand|rng|seed|et_?state|bit_generator|choice|shuffle|^sample$|uniform|normal_?$|gauss|permut"
    "|variate|bernoulli|multinomial|poisson|dropout",
    re.IGNORECASE,
)


class Drawless:
    """One process's, for one pass. The first batch, which is seeded, decides whether to try."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._is_on = dataset, False
        self._is_decided, self._began = False, time.thread_time()

    def read(self, keys: Sequence[Any], board: Board) -> list[Any]:
        """The batch's first samples: all, or those before a bad one, or none.

        It leaves the generators as they were.
        """
        samples: list[Any] = []
        if not self._is_on:
            self._began = time.thread_time()
            return samples
        before = Snapshot()
        with contextlib.suppress(Exception):  # the seeded reading names the sample
            board.read_cheaply(self._dataset, keys, samples)
        if before.is_current():
            return samples
        before.restore()
        self._is_on = False
        return []

    def note_seeded(self, keys: Keys, may_try: Callable[[], bool]) -> None:
        """Right after a batch whose samples were read under these keys."""
        if self._is_decided or not len(keys):
            return
        self._is_decided = True
        if time.thread_time() - self._began < _CHEAP_SECONDS * len(keys):
            after_last = Snapshot()
            set_seeds(generator_seeds(keys[-1:])[0].tolist())
            self._is_on = (
                after_last.is_current() and may_try() and not mentions(self._dataset, _MAY_DRAW)
            )


def stacked_rows(dataset: Any, step: Step) -> list[torch.Tensor] | None:
    """What `default_collate` makes of a plain `TensorDataset`'s samples, in one call a tensor."""
    if type(dataset) is not TensorDataset or step.keys is not None or not len(step.indices):
        return None
    if not all(map(_is_plain, dataset.tensors)):
        return None
    indices = torch.from_numpy(np.ascontiguousarray(step.indices))
    try:
        return [tensor.index_select(0, indices).contiguous() for tensor in dataset.tensors]
    except (IndexError, RuntimeError):  # a negative index, or a bad one
        return None


def _is_plain(tensor: Any) -> bool:
    is_dense = type(tensor) is torch.Tensor and tensor.layout is torch.strided
    return is_dense and tensor.is_cpu and not (tensor.is_nested or tensor.requires_grad)
