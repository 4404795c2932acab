"""timm's `create_loader`, with RandAugment, erasing and its prefetcher."""

import torch
from timm.data import ImageDataset, create_loader


def loader(root, workers):
    return create_loader(
        ImageDataset(str(root / "images")),
        input_size=(3, 224, 224),
        batch_size=32,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="random",
        re_prob=0.2,
        re_mode="pixel",
        num_workers=workers,
        device=torch.device("cpu"),
    )
