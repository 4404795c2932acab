"""PyTorch's ImageNet example, training."""

from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


def loader(root, workers):
    transform = T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    )
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
