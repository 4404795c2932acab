"""`random_split`, with a transform for each part.

The change alters the samples: other parts of the same sizes.
"""

from torch.utils.data import DataLoader, Dataset, random_split
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


class Transformed(Dataset):
    def __init__(self, subset, transform):
        self.subset, self.transform = subset, transform

    def __len__(self):
        return len(self.subset)

    def __getitem__(self, index):
        image, label = self.subset[index]
        return self.transform(image), label


def loader(root, workers):
    augment = T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    )
    plain = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor(), T.Normalize(MEAN, STD)])
    whole = ImageFolder(root / "images")
    # becomes: train, _val = hvd_data.split(whole, [0.8, 0.2], transforms=[augment, plain])
    train, _val = map(Transformed, random_split(whole, [0.8, 0.2]), [augment, plain])
    return DataLoader(train, 32, shuffle=True, num_workers=workers)
