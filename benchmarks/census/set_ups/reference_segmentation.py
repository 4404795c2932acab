"""torchvision's segmentation preset in v2, with its own padding step.

The change alters the samples: padding on both sides.
"""

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.tv_tensors import Mask

from benchmarks.speed.baselines import MEAN, STD


class Segmentation(Dataset):
    def __init__(self, images, masks, transform):
        self.images, self.masks, self.transform = images, masks, transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        image = Image.open(self.images[index]).convert("RGB")
        return self.transform(image, Mask(np.array(Image.open(self.masks[index]))))


class PadToAtLeast(v2.Transform):
    def __init__(self, side):
        super().__init__()
        self.side = side

    def forward(self, image, mask):
        height, width = mask.shape[-2:]
        padding = [0, 0, max(self.side - width, 0), max(self.side - height, 0)]
        return v2.functional.pad(image, padding), v2.functional.pad(mask, padding, fill=255)


def loader(root, workers):
    types = {tv_tensors.Image: torch.float32, Mask: torch.int64, "others": None}
    # becomes: crop = [v2.RandomCrop(480, pad_if_needed=True, fill={Mask: 255, "others": 0})]
    crop = [PadToAtLeast(480), v2.RandomCrop(480)]
    transform = v2.Compose(
        [
            v2.RandomResize(260, 1040),
            v2.RandomHorizontalFlip(),
            *crop,
            v2.ToImage(),
            v2.ToDtype(types, scale=True),
            v2.Normalize(MEAN, STD),
            v2.ToPureTensor(),
        ]
    )
    table = pd.read_csv(root / "labels.csv")
    images, masks = ([f"{root}/{name}" for name in table[column]] for column in ("image", "mask"))
    # becomes: dataset = hvd_data.ImageList(images, masks=masks, transform=transform)
    dataset = Segmentation(images, masks, transform)
    return DataLoader(dataset, 8, shuffle=True, num_workers=workers)
