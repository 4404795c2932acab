"""Batches by a budget of tokens, or of any other length."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from hvd_data.arguments import whole_number
from hvd_data.order.keys import Indices
from hvd_data.order.lengths import LengthBatches, LengthPlan
from hvd_data.samplers.base import RankSampler

_LARGEST_BUDGET = 2**48


class LengthBatchSampler(RankSampler):
    """A batch sampler whose batches hold samples of like length, within a budget of tokens.

    An epoch's batches depend only on the seed and the epoch. All ranks get equally many steps, and
    batches of like cost in each.

    Args:
        lengths: Each sample's length, as a whole number.
        budget: The most tokens in one rank's batch, counted as its samples times its longest
            length.
        max_batch_size: The most samples in a batch.
        num_replicas: The number of ranks. The default is the job's.
        rank: Whose share to give. The default is this process's.
        seed: Decides the order, with the `Loader`'s seed. It must be the same on every rank.
    """

    def __init__(
        self,
        lengths: Any,
        budget: int,
        *,
        max_batch_size: int | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(rank, num_replicas, seed)
        self.budget, self.max_batch_size = budget, max_batch_size
        self.lengths = lengths
        self._prepare()

    @property
    def order_name(self) -> str:
        """Saved states hold it."""
        return f"by length(seed={self.seed}, lengths={self._digest}, {self.batching})"

    @property
    def batching(self) -> str:
        return f"budget={self.budget}, max_batch_size={self.max_batch_size}"

    def plan(self, loader_seed: int = 0) -> LengthPlan:
        if self._prepared_for != (self.budget, self.max_batch_size, id(self.lengths)):
            self._prepare()
        return LengthPlan(self._batches, self.seed + loader_seed, self.rank, self.num_replicas)

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self.plan().steps(self.epoch, 0))

    def __len__(self) -> int:
        return self.plan().step_count(0)

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_batches", "_digest", "_prepared_for", "members")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    def _prepare(self) -> None:
        most = budget = min(whole_number("budget", self.budget, 1), _LARGEST_BUDGET)
        if self.max_batch_size is not None:
            most = min(whole_number("max_batch_size", self.max_batch_size, 1), budget)
        self.lengths = _checked(self.lengths, budget)
        self._batches = LengthBatches(self.lengths, budget, most)
        self._prepared_for = self.budget, self.max_batch_size, id(self.lengths)
        self._digest = hashlib.sha256(self.lengths.astype("<i8").tobytes()).hexdigest()[:16]
        self.members = self._batches.members  # a substitute from the same bucket fits the budget


def _checked(lengths: Any, budget: int) -> Indices:
    cure = "give one whole number for each sample, such as its number of tokens"
    if isinstance(lengths, torch.utils.data.Dataset):
        raise TypeError(f"lengths is a {type(lengths).__name__}, which is a dataset: {cure}")
    try:
        values = np.asarray(lengths.cpu() if isinstance(lengths, torch.Tensor) else lengths)
    except ValueError:  # rows of different lengths
        values = np.empty(0)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "iuf":
        raise ValueError(f"lengths={lengths!r:.80} cannot be used: {cure}")
    if (bad := np.flatnonzero((values < 0) | (values != np.floor(values)))).size:
        raise ValueError(f"lengths[{bad[0]}] is {values[bad[0]]}: {cure}")
    if values[longest := values.argmax()] > budget:
        raise ValueError(
            f"lengths[{longest}] is {values[longest]}, which no batch with budget={budget} can "
            "hold. Raise the budget, or cut or leave out the long samples."
        )
    return values.astype(np.int64)
