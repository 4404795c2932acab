"""A `ConcatDataset` of two folders, each with its own transform."""

from torch.utils.data import ConcatDataset, DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


def loader(root, workers):
    strong = T.Compose(
        [T.RandomResizedCrop(224), T.RandAugment(), T.ToTensor(), T.Normalize(MEAN, STD)]
    )
    mild = T.Compose(
        [
            T.Resize(256),
            T.RandomCrop(224),
            T.RandomHorizontalFlip(),
            T.ToTensor(),
            T.Normalize(MEAN, STD),
        ]
    )
    dataset = ConcatDataset([ImageFolder(root / "images", one) for one in (strong, mild)])
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
