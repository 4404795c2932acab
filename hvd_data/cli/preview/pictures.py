"""From what a transform returns back to pictures."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import v2

from hvd_data.cli.command import CommandError
from hvd_data.cli.preview.sheet import PICTURE


def pictures(output: Any, transform: Any) -> list[Image.Image]:
    """One thumbnail for each image in `output`, with the transform's `Normalize` undone."""
    if isinstance(output, list | tuple):
        return [picture for part in output for picture in pictures(part, transform)]
    image = output if isinstance(output, Image.Image) else _image(output, transform)
    enlarged = max(image.size) < PICTURE
    method = Image.Resampling.NEAREST if enlarged else Image.Resampling.LANCZOS
    return [ImageOps.contain(image.convert("RGB"), (PICTURE, PICTURE), method)]


def with_overlay(image: Any, mask: Any, transform: Any) -> list[Image.Image]:
    """The image, and the same under its mask: a colour for each class but 0, and white for 255."""
    plain = image.convert("RGB") if isinstance(image, Image.Image) else _image(image, transform)
    numbers = np.asarray(mask).astype(np.int64)
    if numbers.shape not in (plain.size[::-1], (1, *plain.size[::-1])):
        raise CommandError(
            f"the transform gave an image of {plain.width} x {plain.height} and a mask of shape "
            f"{numbers.shape}; it must move both alike, as torchvision.transforms.v2 does"
        )
    numbers = numbers.reshape(plain.height, plain.width)
    hue = numbers * 97 % 256  # neighbouring classes get hues far apart
    hsv = np.stack([hue, 255 * (numbers != 255), np.full_like(hue, 255)], -1).astype(np.uint8)
    colours = Image.frombytes("HSV", plain.size, hsv.tobytes()).convert("RGB")
    cover = Image.fromarray((numbers != 0) * np.uint8(150))
    return pictures([plain, Image.composite(colours, plain, cover)], None)


def _image(output: Any, transform: Any) -> Image.Image:
    values = torch.from_numpy(output.copy()) if isinstance(output, np.ndarray) else output
    if isinstance(values, torch.Tensor) and values.ndim == 2:
        values = values[None]
    if isinstance(values, torch.Tensor) and values.ndim == 3 and values.shape[0] not in (1, 3):
        values = values.permute(2, 0, 1)
    if not isinstance(values, torch.Tensor) or values.ndim != 3 or values.shape[0] not in (1, 3):
        shape = f" of shape {tuple(output.shape)}" if hasattr(output, "shape") else ""
        raise CommandError(
            f"the transform returned a {type(output).__name__}{shape}, which is not an image; "
            "give one that returns images, or a list of them"
        )
    if values.dtype != torch.uint8:
        values = _grey_levels(values.detach().float(), transform).round().to(torch.uint8)
    return Image.fromarray(values.expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy())


def _grey_levels(values: torch.Tensor, transform: Any) -> torch.Tensor:
    if normalise := next(_normalisers(transform), None):
        std, mean = (
            torch.as_tensor(each).view(-1, 1, 1) for each in (normalise.std, normalise.mean)
        )
        values = values * std + mean
    low, high = values.min().item(), values.max().item()
    if low < -0.01 or high > 1.01:  # Scaled in some other way: stretched to fit.
        values = (values - low) / max(high - low, 1e-6)
    return 255 * values.clamp(0, 1)


def _normalisers(transform: Any) -> Iterator[Any]:
    if isinstance(transform, transforms.Normalize | v2.Normalize):
        yield transform
    for inner in getattr(transform, "transforms", ()):
        yield from _normalisers(inner)
