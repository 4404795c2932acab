"""DINO, with its own classes."""

import random

from PIL import Image, ImageFilter, ImageOps
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


class Blur:
    def __init__(self, p):
        self.p = p

    def __call__(self, image):
        if random.random() > self.p:
            return image
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


class Solarise:
    def __init__(self, p):
        self.p = p

    def __call__(self, image):
        return ImageOps.solarize(image) if random.random() < self.p else image


class MultiCrop:
    def __init__(self):
        colour = T.Compose(
            [
                T.RandomHorizontalFlip(),
                T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
                T.RandomGrayscale(p=0.2),
            ]
        )
        to_tensor = T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)])
        large = T.RandomResizedCrop(224, scale=(0.4, 1), interpolation=Image.BICUBIC)
        small = T.RandomResizedCrop(96, scale=(0.05, 0.4), interpolation=Image.BICUBIC)
        self.first = T.Compose([large, colour, Blur(1), to_tensor])
        self.second = T.Compose([large, colour, Blur(0.1), Solarise(0.2), to_tensor])
        self.local = T.Compose([small, colour, Blur(0.5), to_tensor])

    def __call__(self, image):
        return [self.first(image), self.second(image), *(self.local(image) for _ in range(8))]


def loader(root, workers):
    crops = MultiCrop()
    dataset = ImageFolder(root / "images", crops)
    return DataLoader(dataset, 8, shuffle=True, num_workers=workers, drop_last=True)
