"""`default_collate` in a worker, leaving the stacking to the batch's shipment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import default_collate
from torchvision import tv_tensors


@dataclass(frozen=True)
class Stack:
    """Stands for `torch.stack(tensors)`, which is then written straight to where it is sent."""

    tensors: Sequence[torch.Tensor]


def collated(values: Any) -> Any:
    """Once shipped, it arrives as `default_collate`'s result."""
    first = values[0]
    if isinstance(values, list | tuple) and all(type(one) is type(first) for one in values):
        if type(first) in (tuple, list) and all(len(one) == len(first) for one in values):
            return [collated(column) for column in zip(*values, strict=True)]
        if type(first) is dict:
            return {key: collated([one[key] for one in values]) for key in first}
        if is_stackable(first) and all(
            is_plain(one) and (one.dtype, one.shape) == (first.dtype, first.shape) for one in values
        ):
            return Stack(values)
    return default_collate(values)


def with_leaves(sample: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied in order to all that `collated` finds in its containers."""
    if type(sample) in (tuple, list):
        return type(sample)([with_leaves(part, change) for part in sample])
    if type(sample) is dict:
        return {key: with_leaves(part, change) for key, part in sample.items()}
    return change(sample)


def is_stackable(value: Any) -> bool:
    """Any other subclass decides for itself what stacking gives."""
    return type(value) in (torch.Tensor, tv_tensors.Image, tv_tensors.Mask) and is_plain(value)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it has elements, and they are all that there is to it."""
    is_dense = tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested
    return is_dense and not (tensor.is_quantized or tensor.requires_grad) and tensor.numel() > 0
