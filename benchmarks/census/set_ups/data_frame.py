"""A `Dataset` over a DataFrame."""

import pandas as pd
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T

from benchmarks.speed.baselines import MEAN, STD


class Photos(Dataset):
    def __init__(self, frame, root, transform):
        self.frame, self.root, self.transform = frame, root, transform

    def __len__(self):
        return len(self.frame)

    def __getitem__(self, index):
        row = self.frame.iloc[index]
        return self.transform(Image.open(self.root / row["image"]).convert("RGB")), row["label"]


def loader(root, workers):
    frame = pd.read_csv(root / "labels.csv")
    transform = T.Compose(
        [
            T.Resize((224, 224)),
            T.RandomHorizontalFlip(),
            T.RandomRotation(15),
            T.ColorJitter(0.2, 0.2),
            T.ToTensor(),
            T.Normalize(MEAN, STD),
        ]
    )
    # becomes: dataset = hvd_data.ImageList(frame["image"], frame["label"], transform, root=root)
    dataset = Photos(frame, root, transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
