"""torchvision's classification preset, with MixUp and CutMix."""

import torch
from torch.utils.data import DataLoader, default_collate
from torchvision import transforms as T
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from benchmarks.speed.baselines import MEAN, STD


class TrainingPreset:
    def __init__(self, size):
        self.transforms = T.Compose(
            [
                T.RandomResizedCrop(size, antialias=True),
                T.RandomHorizontalFlip(),
                T.TrivialAugmentWide(interpolation=T.InterpolationMode.BILINEAR),
                T.PILToTensor(),
                T.ConvertImageDtype(torch.float),
                T.Normalize(MEAN, STD),
                T.RandomErasing(p=0.1),
            ]
        )

    def __call__(self, image):
        return self.transforms(image)


def loader(root, workers):
    # becomes: preset = TrainingPreset(176).transforms
    preset = TrainingPreset(176)
    mix = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=1000), v2.CutMix(num_classes=1000)])
    return DataLoader(
        ImageFolder(root / "images", preset),
        32,
        shuffle=True,
        num_workers=workers,
        # becomes: batch_transform=lambda batch: mix(*batch),
        collate_fn=lambda samples: mix(*default_collate(samples)),
    )
