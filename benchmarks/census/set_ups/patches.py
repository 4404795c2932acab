"""Denoising, which takes 32 small patches of each photograph."""

import random

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

SIDE, COUNT = 40, 32


class Patches(Dataset):
    def __init__(self, folder):
        self.paths = sorted(folder.glob("*/*"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image, patches = Image.open(self.paths[index]).convert("RGB"), []
        for _ in range(COUNT):
            left, top = (random.randint(0, max(side - SIDE, 0)) for side in image.size)
            patches.append(np.array(image.crop((left, top, left + SIDE, top + SIDE))))
        return torch.from_numpy(np.stack(patches)).permute(0, 3, 1, 2) / 255


def loader(root, workers):
    return DataLoader(Patches(root / "images"), 8, shuffle=True, num_workers=workers)
