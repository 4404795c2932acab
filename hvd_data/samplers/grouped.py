"""Batches that each come from one group, such as an aspect ratio or a length."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from hvd_data.arguments import whole_number
from hvd_data.order.groups import GroupedPlan
from hvd_data.order.keys import Indices
from hvd_data.order.strata import Members
from hvd_data.samplers.base import RankSampler, step_width


class GroupedBatchSampler(RankSampler):
    """A batch sampler that takes each step's samples, on all ranks, from one group.

    Args:
        groups: Each sample's group, as a number, a string, or a row of numbers such as a size.
        batch_size: The samples in one rank's batch.
        global_batch_size: The samples in a step on all ranks together, in place of `batch_size`.
        drop_last: Whether to drop each group's short last step. Otherwise it is padded.
        num_replicas: The number of ranks. The default is the job's.
        rank: Whose share to give. The default is this process's.
        seed: Decides the order. It must be the same on every rank.
    """

    def __init__(
        self,
        groups: Any,
        batch_size: int | None = None,
        *,
        global_batch_size: int | None = None,
        drop_last: bool = False,
        num_replicas: int | None = None,
        rank: int | None = None,
        seed: int = 0,
    ) -> None:
        # A framework copies a batch sampler by calling its class on its loader's `sampler`.
        if isinstance(original := getattr(groups, "viewed_batches", None), GroupedBatchSampler):
            vars(self).update(vars(original), drop_last=drop_last, copied_from=groups)
            vars(self).pop("set_epoch", None)
            return
        super().__init__(rank, num_replicas, seed)
        if batch_size is not None and global_batch_size is not None:
            raise ValueError(
                f"batch_size={batch_size!r} and global_batch_size={global_batch_size!r} exclude "
                "each other: pass only one of them"
            )
        self.groups, self.drop_last = groups, bool(drop_last)
        self.batch_size, self.global_batch_size = batch_size, global_batch_size
        self.members = Members(_numbered(groups))
        self.digest = hashlib.sha256(self.members.labels.astype("<i8").tobytes()).hexdigest()[:16]
        self.plan()

    @property
    def order_name(self) -> str:
        """Saved states hold it."""
        return (
            f"grouped(seed={self.seed}, groups={self.digest}, "
            f"global_batch_size={self.plan().width}, drop_last={self.drop_last})"
        )

    @property
    def batching(self) -> str:
        return f"{self.plan().width} samples a step"

    def plan(self) -> GroupedPlan:
        is_global = self.global_batch_size is not None
        name = "global_batch_size" if is_global else "batch_size"
        given = 1 if getattr(self, name) is None else whole_number(name, getattr(self, name), 1)
        width = step_width(given, is_global, self.num_replicas)
        if self.drop_last and (largest := int(self.members.sizes.max())) < width:
            raise ValueError(
                f"The largest group has {largest} samples, and a step takes {width}, so "
                "drop_last=True leaves no step. Use fewer groups or a smaller batch."
            )
        return GroupedPlan(
            self.members, width, self.drop_last, self.seed, self.rank, self.num_replicas
        )

    def __iter__(self) -> Iterator[list[int]]:
        return (step.indices.tolist() for step in self.plan().steps(self.epoch, 0))

    def __len__(self) -> int:
        return self.plan().step_count(0)


def _numbered(groups: Any) -> Indices:
    """Each sample's group, numbered from 0 in sorted order. (n,)"""
    advice = "give one number, string or row of numbers for each sample"
    if isinstance(groups, torch.utils.data.Dataset):
        raise TypeError(f"groups is a {type(groups).__name__}, which is a dataset: {advice}")
    try:
        values = np.asarray(groups.cpu() if isinstance(groups, torch.Tensor) else groups)
        if values.ndim not in (1, 2) or not values.size:
            raise ValueError(f"its shape is {values.shape}")
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise ValueError(f"groups[{np.argwhere(np.isnan(values))[0, 0]}] is nan")
        numbers = np.unique(values, return_inverse=True, axis=0 if values.ndim == 2 else None)[1]
    except (TypeError, ValueError) as error:
        raise ValueError(f"groups={groups!r:.80} cannot be used ({error}): {advice}") from None
    return numbers.ravel().astype(np.int64)
