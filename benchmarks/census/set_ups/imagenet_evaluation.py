"""PyTorch's ImageNet example, evaluation."""

from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


def loader(root, workers):
    transform = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor(), T.Normalize(MEAN, STD)])
    dataset = ImageFolder(root / "images", transform)
    return DataLoader(dataset, 32, shuffle=False, num_workers=workers)
