"""A `worker_init_fn` that seeds the workers."""

import random

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from benchmarks.speed.baselines import MEAN, STD


def seed_worker(_):
    np.random.seed(torch.initial_seed() % 2**32)
    random.seed(torch.initial_seed())


def loader(root, workers):
    transform = T.Compose(
        [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    )
    dataset = ImageFolder(root / "images", transform)
    # becomes: return DataLoader(dataset, 32, shuffle=True, num_workers=workers)
    return DataLoader(dataset, 32, shuffle=True, num_workers=workers, worker_init_fn=seed_worker)
