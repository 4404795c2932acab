"""DETR: v1's functions on the image and its boxes, and a `collate_fn` that pads."""

import random

import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms as T
from torchvision.ops import box_convert
from torchvision.transforms import functional as F

from benchmarks.speed.baselines import MEAN, STD


def resized(image, boxes, sides, longest=None):
    result = F.resize(image, random.choice(sides), max_size=longest)
    return result, boxes * torch.tensor(result.size * 2) / torch.tensor(image.size * 2)


def cropped(image, boxes):
    width, height = (random.randint(384, min(side, 600)) for side in image.size)
    top, left, _, _ = T.RandomCrop.get_params(image, (height, width))
    boxes = (boxes - torch.tensor([left, top] * 2)).clamp(min=0)
    return F.crop(image, top, left, height, width), boxes.minimum(torch.tensor([width, height] * 2))


class Detection(Dataset):
    def __init__(self, root):
        self.paths = [root / name for name in pd.read_csv(root / "labels.csv")["image"]]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        shares = torch.tensor([[0.1, 0.2, 0.6, 0.9], [0.4, 0.1, 0.9, 0.6], [0.3, 0.4, 0.7, 0.7]])
        if random.random() < 0.5:
            image, shares = (
                F.hflip(image),
                (torch.tensor([1, 0] * 2) - shares[:, [2, 1, 0, 3]]).abs(),
            )
        boxes = shares * torch.tensor(image.size * 2)
        if random.random() < 0.5:
            image, boxes = cropped(*resized(image, boxes, [400, 500, 600]))
        image, boxes = resized(image, boxes, range(480, 801, 32), 1333)
        target = {
            "boxes": box_convert(boxes, "xyxy", "cxcywh") / torch.tensor(image.size * 2),
            "labels": torch.tensor([1, 2, 3]),
            "area": (boxes[:, 2:] - boxes[:, :2]).prod(1),
            "iscrowd": torch.zeros(3, dtype=torch.int64),
            "image_id": torch.tensor([index]),
            "size": torch.tensor(image.size[::-1]),
        }
        return F.normalize(F.to_tensor(image), MEAN, STD), target


def padded(samples):
    images, targets = zip(*samples, strict=True)
    height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
    batch = torch.zeros(len(images), 3, height, width)
    is_padding = torch.ones(len(images), height, width, dtype=torch.bool)
    for row, image in enumerate(images):
        batch[row, :, : image.shape[1], : image.shape[2]] = image
        is_padding[row, : image.shape[1], : image.shape[2]] = False
    return (batch, is_padding), targets


def loader(root, workers):
    return DataLoader(Detection(root), 2, shuffle=True, num_workers=workers, collate_fn=padded)
