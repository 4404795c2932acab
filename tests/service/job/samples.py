"""A module in the script's folder. No serving host can import it."""

import os
import random
import time
from typing import NamedTuple

import numpy as np
import torch

OFFSET = 0  # the script changes it


class Sample(NamedTuple):
    index: int
    picture: torch.Tensor
    draws: torch.Tensor


class Slow(torch.utils.data.Dataset):
    def __init__(self, length, seconds=0.015, side=8):
        self.length, self.seconds, self.side, self.bad = length, seconds, side, ()

    def __len__(self):
        return self.length

    def __getitem__(self, key):
        index = key[1] if isinstance(key, tuple) else key
        time.sleep(self.seconds)
        if index in self.bad:
            raise KeyError(f"no {index}")
        picture = torch.randint(256, (3, self.side, self.side)).div(255).sub(0.4).div(0.2)
        return Sample(index + OFFSET, picture, torch.tensor([random.random(), np.random.rand()]))


class FromFiles(Slow):
    def __init__(self, length, folder):
        super().__init__(length)
        self.folder = folder

    def __getitem__(self, index):
        with open(f"{self.folder}/{index % 100}.txt") as file:
            return super().__getitem__(index).index, file.read()


class FromEnvironment(Slow):
    def __getitem__(self, index):
        return super().__getitem__(index).index, os.environ.get("SAMPLES_SETTING", "")


def note_worker(_):
    torch.utils.data.get_worker_info().dataset.side = 4
