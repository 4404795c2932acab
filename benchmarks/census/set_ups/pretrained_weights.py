"""A pretrained model's `weights.transforms()`."""

from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.models import ResNet50_Weights


def loader(root, workers):
    dataset = ImageFolder(root / "images", ResNet50_Weights.IMAGENET1K_V2.transforms())
    return DataLoader(dataset, 32, shuffle=False, num_workers=workers)
