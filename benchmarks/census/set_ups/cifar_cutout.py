"""CIFAR-10 with AutoAugment and its own Cutout."""

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import transforms as T

from benchmarks.speed.baselines import MEAN, STD, ScratchCIFAR10


class Cutout:
    def __init__(self, side):
        self.half = side // 2

    def __call__(self, image):
        y, x = np.random.randint(image.shape[1]), np.random.randint(image.shape[2])
        keep = torch.ones(image.shape[1:])
        keep[max(y - self.half, 0) : y + self.half, max(x - self.half, 0) : x + self.half] = 0
        return image * keep


def loader(root, workers):
    transform = T.Compose(
        [
            T.RandomCrop(32, padding=4),
            T.RandomHorizontalFlip(),
            T.AutoAugment(T.AutoAugmentPolicy.CIFAR10),
            T.ToTensor(),
            T.Normalize(MEAN, STD),
            Cutout(16),
        ]
    )
    dataset = ScratchCIFAR10(root, transform=transform)
    return DataLoader(dataset, 128, shuffle=True, num_workers=workers)
