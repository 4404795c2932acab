"""`default_collate` in a worker, into shared memory that is used again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import default_collate
from torchvision import tv_tensors

from hvd_data.native.memory import BatchMemory

_SMALLEST = 1 << 20  # bytes of a stacked tensor
_SPARE_BATCHES = 3


class SharedCollation:
    """One worker's. What it gives must be pickled, and arrives as `default_collate`'s result."""

    def __init__(self) -> None:
        self._memory, self._parcels = BatchMemory(), 0

    def __call__(self, samples: Sequence[Any]) -> Any:
        self._parcels = 0
        batch = self._collated(samples)
        self._memory.trim(_SPARE_BATCHES * max(self._parcels, 1))
        return batch

    def _collated(self, values: Any) -> Any:
        first = values[0]
        if isinstance(values, list | tuple) and all(type(one) is type(first) for one in values):
            if type(first) in (tuple, list) and all(len(one) == len(first) for one in values):
                return [self._collated(column) for column in zip(*values, strict=True)]
            if type(first) is dict:
                return {key: self._collated([one[key] for one in values]) for key in first}
            if isinstance(first, torch.Tensor) and _are_large_and_alike(values):
                parcel = self._memory.parcel((len(values), *first.shape), first.dtype)
                torch.stack(list(values), out=parcel.tensor)
                self._parcels += 1
                return parcel
        return default_collate(values)


def _are_large_and_alike(tensors: Sequence[torch.Tensor]) -> bool:
    """And plain: any other subclass decides for itself what stacking gives."""
    first = tensors[0]
    if type(first) not in (torch.Tensor, tv_tensors.Image, tv_tensors.Mask):
        return False
    if any(one.layout != torch.strided or one.is_nested or one.is_quantized for one in tensors):
        return False
    return first.nbytes * len(tensors) >= _SMALLEST and all(
        one.is_cpu
        and not one.requires_grad
        and (one.dtype, one.shape) == (first.dtype, first.shape)
        for one in tensors
    )
