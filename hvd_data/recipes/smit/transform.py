"""SMIT's transform."""

from torchvision import transforms

from hvd_data.datasets.base import Transform


def smit_transform(size: int, *, crop: bool, flip: bool) -> Transform:
    side = size + size // 10 if crop else size
    steps = [transforms.Resize((side, side), transforms.InterpolationMode.LANCZOS)]
    if crop:
        steps.append(transforms.RandomResizedCrop(size, scale=(0.7, 1.0), ratio=(0.8, 1.2)))
    if flip:
        steps.append(transforms.RandomHorizontalFlip())
    steps += [transforms.ToTensor(), transforms.Normalize((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))]
    pipeline: Transform = transforms.Compose(steps)
    return pipeline
