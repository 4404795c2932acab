"""SwAV, whose `ImageFolder` subclass makes the crops."""

import random

import numpy as np
from PIL import ImageFilter
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


class MultiCropFolder(ImageFolder):
    def __init__(self, root, views):
        super().__init__(root)
        self.views = views

    def __getitem__(self, index):
        path, label = self.samples[index]
        image = self.loader(path)
        return [view(image) for view in self.views], label


def blur(image):
    if np.random.rand() > 0.5:
        return image
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def view(size, scale):
    return T.Compose(
        [
            T.RandomResizedCrop(size, scale=scale),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            T.RandomGrayscale(p=0.2),
            blur,
            T.ToTensor(),
            T.Normalize(MEAN, STD),
        ]
    )


def loader(root, workers):
    views = [view(224, (0.14, 1.0))] * 2 + [view(96, (0.05, 0.14))] * 6
    dataset = MultiCropFolder(root / "images", views)
    return DataLoader(dataset, 8, shuffle=True, num_workers=workers, drop_last=True)
