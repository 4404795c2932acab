"""Two augmentations of Pillow images whose strength is drawn anew for each image."""

from dataclasses import dataclass

import torch
from PIL import Image, ImageFilter, ImageOps


@dataclass(eq=False)
class RandomRadiusBlur:
    """Pillow's Gaussian blur, which needs no kernel size, at a uniformly drawn radius."""

    p: float = 0.5
    min_radius: float = 0.1
    max_radius: float = 2.0

    def draw(self) -> float | None:
        if torch.rand(1).item() >= self.p:
            return None
        return self.min_radius + torch.rand(1).item() * (self.max_radius - self.min_radius)

    def __call__(self, image: Image.Image) -> Image.Image:
        radius = self.draw()
        return image if radius is None else image.filter(ImageFilter.GaussianBlur(radius))


@dataclass(eq=False)
class RandomThresholdSolarize:
    """Invert the values at or above a uniformly drawn threshold."""

    p: float = 0.2

    def draw(self) -> int | None:
        if torch.rand(1).item() >= self.p:
            return None
        return int(torch.randint(256, (1,)))

    def __call__(self, image: Image.Image) -> Image.Image:
        threshold = self.draw()
        return image if threshold is None else ImageOps.solarize(image, threshold)
