"""v2 on tensors from `decode_image`."""

import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_image, read_file
from torchvision.transforms import v2

from benchmarks.speed.baselines import MEAN, STD


class Photos(Dataset):
    def __init__(self, root, transform):
        table = pd.read_csv(root / "labels.csv")
        self.paths = [f"{root}/{name}" for name in table["image"]]
        self.labels, self.transform = table["label"].tolist(), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = decode_image(read_file(self.paths[index]), ImageReadMode.RGB)
        return self.transform(image), self.labels[index]


def loader(root, workers):
    transform = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResizedCrop(224, antialias=True),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
        ]
    )
    dataset = Photos(root, transform)
    # add: dataset = hvd_data.ImageList(dataset.paths, dataset.labels, transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
