"""CLIP's training, on a CSV file of captions."""

import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T


def to_rgb(image):
    return image.convert("RGB")


def tokenise(text):
    return torch.tensor(list(text.encode()[:77].ljust(77, b"\0")))


class Captions(Dataset):
    def __init__(self, root, transform):
        table = pd.read_csv(root / "labels.csv")
        self.paths = [f"{root}/{name}" for name in table["image"]]
        self.captions = table["caption"].tolist()
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = self.transform(Image.open(self.paths[index]))
        return image, tokenise(self.captions[index])


def loader(root, workers):
    transform = T.Compose(
        [
            T.RandomResizedCrop(224, scale=(0.9, 1.0), interpolation=T.InterpolationMode.BICUBIC),
            to_rgb,
            T.ToTensor(),
            T.Normalize((0.481, 0.458, 0.408), (0.269, 0.261, 0.276)),
        ]
    )
    dataset = Captions(root, transform)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers, drop_last=True)
