"""Segmentation with v1's functions, called on the image and the mask."""

import random

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T
from torchvision.transforms import functional as F

from benchmarks.speed.baselines import MEAN, STD


class Segmentation(Dataset):
    def __init__(self, images, masks, transform):
        self.images, self.masks, self.transform = images, masks, transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image, mask = Image.open(self.images[index]).convert("RGB"), Image.open(self.masks[index])
        return self.transform(image, mask)


def augment(image, mask):
    box = T.RandomResizedCrop.get_params(image, scale=(0.25, 1), ratio=(0.75, 1.33))
    image = F.resized_crop(image, *box, (320, 320))
    mask = F.resized_crop(mask, *box, (320, 320), T.InterpolationMode.NEAREST)
    if random.random() < 0.5:
        image, mask = F.hflip(image), F.hflip(mask)
    return F.normalize(F.to_tensor(image), MEAN, STD), torch.from_numpy(np.array(mask)).long()


def loader(root, workers):
    table = pd.read_csv(root / "labels.csv")
    images, masks = ([f"{root}/{name}" for name in table[column]] for column in ("image", "mask"))
    dataset = Segmentation(images, masks, augment)
    return DataLoader(dataset, 8, shuffle=True, num_workers=workers)
