"""CIFAR-10: pad, crop and flip."""

from torch.utils.data import DataLoader
from torchvision import transforms as T

from benchmarks.speed.baselines import MEAN, STD, ScratchCIFAR10


def loader(root, workers):
    transform = T.Compose(
        [
            T.RandomCrop(32, padding=4),
            T.RandomHorizontalFlip(),
            T.ToTensor(),
            T.Normalize(MEAN, STD),
        ]
    )
    dataset = ScratchCIFAR10(root, transform=transform)
    return DataLoader(dataset, 128, shuffle=True, num_workers=workers)
