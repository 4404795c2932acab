"""DeiT III's 3-Augment, with its own classes."""

import random

from PIL import ImageFilter, ImageOps
from timm.data.transforms import RandomResizedCropAndInterpolation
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


def loader(root, workers):
    crop = RandomResizedCropAndInterpolation(224, interpolation="bicubic")
    choices = [T.Grayscale(3), Solarise(1), Blur(1)]
    transform = T.Compose(
        [
            crop,
            T.RandomHorizontalFlip(),
            T.RandomChoice(choices),
            T.ColorJitter(0.3, 0.3, 0.3),
            T.ToTensor(),
            T.Normalize(MEAN, STD),
        ]
    )
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers, drop_last=True)
