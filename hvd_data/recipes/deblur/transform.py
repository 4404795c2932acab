"""DeepDeblur's preparation of a blurred image and its sharp twin."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from hvd_data.native.program import PILLOW
from hvd_data.recipes.deblur.program import CHANNEL_ORDERS, NOISE_SIGMA_SPREAD, deblur_program
from hvd_data.vision.compiler.pipelines import Pipeline, SelfCompiling
from hvd_data.vision.transforms.pyramid import Planes, gaussian_pyramid

Pixels = NDArray[np.uint8]
Levels = torch.Tensor | list[torch.Tensor]
PadWidth = int | tuple[tuple[int, int], ...]
Prepared = tuple[Levels, Levels | Literal[False], PadWidth]


@dataclass(frozen=True)
class Augmentation:
    """One pair's draws, in the order in which they apply. The noise is in grey levels."""

    flip_horizontally: bool
    flip_vertically: bool
    transpose: bool
    channel_order: tuple[int, ...]
    saturation: float
    noise_sigma: float
    noise_seed: int


@dataclass(eq=False)
class DeblurTransform(SelfCompiling):
    """`(blur, sharp or None)` to `(blur, sharp or False, pad_width)`; None turns a step off."""

    patch_size: int | None = None
    augment: bool = False
    pad_multiple: int | None = None
    pyramid_levels: int | None = None
    rgb_range: float = 255

    def __call__(self, blur: Image.Image, sharp: Image.Image | None) -> Prepared:
        box, augmentation = self.draw_box(*blur.size), self.draw_augmentation()

        def region(image: Image.Image) -> Pixels:
            return np.asarray(image if self.patch_size is None else image.crop(box))

        return self.apply(region(blur), None if sharp is None else region(sharp), augmentation)

    def pipeline(self, sources: int) -> Pipeline:
        original = self if sources == 2 else partial(self, sharp=None)
        names = (type(self).__name__,)
        return Pipeline(deblur_program(self, sources), original, names, (PILLOW,) * sources)

    def draw_box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The region to read: left, top, right, bottom."""
        side = self.patch_size
        if side is None:
            return 0, 0, width, height
        if side > min(width, height):
            raise ValueError(
                f"patch_size={side} does not fit in an image of {width} x {height}; lower it"
            )
        top = int(torch.randint(height - side + 1, (1,)))
        left = int(torch.randint(width - side + 1, (1,)))
        return left, top, left + side, top + side

    def draw_augmentation(self) -> Augmentation | None:
        if not self.augment:
            return None
        horizontal, vertical, transpose, order, saturation, radius, angle = torch.rand(7).tolist()
        normal = np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * np.pi * angle)  # Box-Muller
        return Augmentation(
            flip_horizontally=horizontal < 0.5,
            flip_vertically=vertical < 0.5,
            transpose=transpose < 0.5,
            channel_order=CHANNEL_ORDERS[int(order * len(CHANNEL_ORDERS))],
            saturation=0.5 + saturation,
            noise_sigma=NOISE_SIGMA_SPREAD * float(normal),
            noise_seed=int(torch.randint(1 << 24, (1,))),
        )

    def apply(
        self, blur: Pixels, sharp: Pixels | None, augmentation: Augmentation | None
    ) -> Prepared:
        """Everything after the crop. Uses no global generator, so threads may call it. (h, w, 3)"""
        pad_width: PadWidth = 0
        if self.pad_multiple is not None:
            below, right = (-side % self.pad_multiple for side in blur.shape[:2])
            pad_width = ((0, below), (0, right), (0, 0))
            blur = np.pad(blur, pad_width, mode="edge")
        blurred = _planes(blur, augmentation)
        if augmentation is not None:
            _add_noise(blurred, augmentation)
        return (
            self._levels(blurred),
            False if sharp is None else self._levels(_planes(sharp, augmentation)),
            pad_width,
        )

    def _levels(self, planes: Planes) -> Levels:
        if self.rgb_range != 255:
            planes /= np.float32(255 / self.rgb_range)
        if self.pyramid_levels is None:
            return torch.from_numpy(planes)
        return [torch.from_numpy(level) for level in gaussian_pyramid(planes, self.pyramid_levels)]


def _planes(pixels: Pixels, augmentation: Augmentation | None) -> Planes:
    """(h, w, 3) -> (3, h, w), in 0..255"""
    if augmentation is None:
        return pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    if augmentation.flip_horizontally:
        pixels = pixels[:, ::-1]
    if augmentation.flip_vertically:
        pixels = pixels[::-1]
    if augmentation.transpose:
        pixels = pixels.swapaxes(0, 1)
    planes = np.empty((3, *pixels.shape[:2]), np.float32)
    for plane, channel in zip(planes, augmentation.channel_order, strict=True):
        plane[...] = pixels[..., channel]

    # At a fixed hue and value, each channel's distance from the brightest follows the saturation.
    value = planes.max(axis=0)
    planes -= value
    planes *= np.float32(augmentation.saturation)
    planes += value
    return planes.clip(0, 255, out=planes)


def _add_noise(planes: Planes, augmentation: Augmentation) -> None:
    generator = torch.Generator().manual_seed(augmentation.noise_seed)
    noise = torch.empty(planes.shape, dtype=torch.float32, device="cpu")
    planes += noise.normal_(0, abs(augmentation.noise_sigma), generator=generator).numpy()
    planes.clip(0, 255, out=planes)
