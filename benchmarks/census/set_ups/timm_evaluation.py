"""timm's `create_loader` for evaluation."""

import torch
from timm.data import ImageDataset, create_loader


def loader(root, workers):
    return create_loader(
        ImageDataset(str(root / "images")),
        input_size=(3, 224, 224),
        batch_size=32,
        crop_pct=0.95,
        interpolation="bicubic",
        num_workers=workers,
        device=torch.device("cpu"),
    )
