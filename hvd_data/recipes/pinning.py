"""Whether batches should be in pinned memory."""

import torch


def has_accelerator() -> bool:
    accelerator = getattr(torch, "accelerator", torch.cuda)  # new in torch 2.6
    return bool(accelerator.is_available())
