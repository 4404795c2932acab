"""albumentations and OpenCV in a `Dataset`."""

import albumentations as A
import cv2
import pandas as pd
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, root, transform):
        table = pd.read_csv(root / "labels.csv")
        self.paths = [f"{root}/{name}" for name in table["image"]]
        self.labels, self.transform = table["label"].tolist(), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB)
        return self.transform(image=image)["image"], self.labels[index]


def loader(root, workers):
    transform = A.Compose(
        [
            A.RandomResizedCrop((224, 224)),
            A.HorizontalFlip(),
            A.RandomBrightnessContrast(),
            A.Normalize(),
            A.ToTensorV2(),
        ]
    )
    dataset = Photos(root, transform)
    # add: dataset = hvd_data.ImageList(dataset.paths, dataset.labels, transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
