"""Putting a batch into pinned memory, from which a GPU copies by itself."""

from typing import Any

import torch

from hvd_data.pipeline.nesting import map_leaves


def has_accelerator() -> bool:
    accelerator = getattr(torch, "accelerator", torch.cuda)  # new in torch 2.6
    return bool(accelerator.is_available())


def pinned(value: Any) -> Any:
    """Unlike torch's, it enters dataclasses, and passes over what cannot be pinned."""
    return map_leaves(value, _pinned_leaf)


def _pinned_leaf(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor) and not (leaf.is_cpu and leaf.layout is torch.strided):
        return leaf
    return leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf
