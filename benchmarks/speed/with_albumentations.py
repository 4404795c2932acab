"""Rows' work through albumentations and OpenCV, in the baseline's `DataLoader`."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.speed import baselines

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its version

import albumentations as A
import cv2

cv2.setNumThreads(0)  # as its docs advise for workers


def _pipeline(*geometry: Any) -> A.Compose:
    normalise = A.Normalize(baselines.MEAN, baselines.STD)
    return A.Compose([*geometry, A.HorizontalFlip(), normalise, A.ToTensorV2()])


class _Photos(baselines.OwnDataset):
    def __init__(self, root: Path) -> None:
        super().__init__(root, _pipeline(A.RandomResizedCrop((224, 224))))

    def read(self, index: int) -> np.ndarray:
        return cv2.imread(self.paths[index], cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.transform(image=self.read(index))["image"], self.labels[index]


class _WithMasks(_Photos):
    def __getitem__(self, index: int) -> tuple[Any, Any]:
        mask = np.asarray(Image.open(self.mask_paths[index]))  # OpenCV would give its colours
        both = self.transform(image=self.read(index), mask=mask)
        return both["image"], both["mask"].long()


class _Cifar(baselines.ScratchCIFAR10):
    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.transform(image=self.data[index])["image"], self.targets[index]


def crop(root: Path, workers: int) -> DataLoader:
    return baselines.stock_loader(_Photos(root), baselines.BATCH, workers)


def segmentation(root: Path, workers: int) -> DataLoader:
    return baselines.stock_loader(_WithMasks(root), baselines.BATCH, workers)


def cifar(root: Path, workers: int) -> DataLoader:
    dataset = _Cifar(root, transform=_pipeline(A.Pad(4), A.RandomCrop(32, 32)))
    dataset.data = np.ascontiguousarray(dataset.data)  # or OpenCV would copy each picture
    return baselines.stock_loader(dataset, baselines.CIFAR_BATCH, workers)
