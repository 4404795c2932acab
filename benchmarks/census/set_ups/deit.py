"""DeiT."""

from timm.data import create_transform
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder


def loader(root, workers):
    transform = create_transform(
        224,
        is_training=True,
        color_jitter=0.3,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
        re_count=1,
    )
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers, drop_last=True)
