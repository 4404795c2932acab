"""timm's transform for evaluation."""

from timm.data import create_transform
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder


def loader(root, workers):
    transform = create_transform(224, crop_pct=0.95, interpolation="bicubic")
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 32, shuffle=False, num_workers=workers)
