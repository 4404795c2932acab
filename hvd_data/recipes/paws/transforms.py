"""PAWS's transforms."""

from copy import deepcopy
from dataclasses import dataclass

from torchvision import transforms

from hvd_data.datasets.base import Transform
from hvd_data.vision.transforms.photometric import RandomRadiusBlur, RandomThresholdSolarize


@dataclass(frozen=True)
class Preset:
    """Three crops, each a side and a range of areas, and what follows the colour jitter."""

    large: tuple[int, tuple[float, float]]
    small: tuple[int, tuple[float, float]]
    large_alone: tuple[int, tuple[float, float]]
    effects: tuple[Transform, ...]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


PRESETS = {
    "imagenet": Preset(
        large=(224, (0.14, 1.0)),
        small=(96, (0.05, 0.14)),
        large_alone=(224, (0.08, 1.0)),
        effects=(transforms.RandomGrayscale(p=0.2), RandomRadiusBlur(p=0.5)),
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
    ),
    "cifar10": Preset(
        large=(32, (0.75, 1.0)),
        small=(18, (0.3, 0.75)),
        large_alone=(32, (0.5, 1.0)),
        effects=(RandomThresholdSolarize(p=0.2), transforms.RandomEqualize(p=0.2)),
        mean=(0.4914, 0.4822, 0.4465),
        std=(0.2023, 0.1994, 0.2010),
    ),
}


def paws_transforms(preset: str, jitter: float, *, multi_crop: bool) -> tuple[Transform, Transform]:
    """The transforms of a large view and of a small one."""
    if preset not in PRESETS:
        raise ValueError(f"preset={preset!r} is unknown; choose from {', '.join(PRESETS)}")
    chosen = PRESETS[preset]
    large, small = (
        pipeline(augmenting_steps(chosen, *crop, jitter), chosen)
        for crop in (chosen.large if multi_crop else chosen.large_alone, chosen.small)
    )
    return large, small


def augmenting_steps(
    preset: Preset, side: int, scale: tuple[float, float], jitter: float
) -> list[Transform]:
    if not 0 <= jitter <= 2.5:
        raise ValueError(f"jitter={jitter!r} must lie between 0 and 2.5, where hues go all round")
    colours = transforms.ColorJitter(0.8 * jitter, 0.8 * jitter, 0.8 * jitter, 0.2 * jitter)
    return [
        transforms.RandomResizedCrop(side, scale=scale),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([colours], p=0.8),
        *deepcopy(preset.effects),
    ]


def pipeline(steps: list[Transform], preset: Preset, normalize: bool = True) -> Transform:
    ending = [transforms.Normalize(preset.mean, preset.std)] if normalize else []
    composed: Transform = transforms.Compose([*steps, transforms.ToTensor(), *ending])
    return composed
