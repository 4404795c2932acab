"""Datasets that show what a loader did to them."""

import os
import random

import numpy as np
import torch

from hvd_data import Loader, World


class Draws:
    """A sample is its index and one draw from each global generator."""

    def __init__(self, length, bad=(), classes=4):
        self.length, self.bad = length, set(bad)
        self.classes = classes
        self.reads = []

    @property
    def targets(self):
        return np.arange(self.length) % self.classes

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.reads.append(index)
        if index in self.bad:
            raise OSError("unreadable")
        draws = random.getrandbits(31), np.random.randint(2**31), torch.randint(2**24, ()).item()
        return torch.tensor([index, *draws])


class Pids:
    def __len__(self):
        return 64

    def __getitem__(self, index):
        return os.getpid()


def ranks(size, dataset, *args, **options):
    """One loader for each rank of a pretended job."""
    options = {"num_workers": 0, "seed": 0, **options}
    return [Loader(dataset, *args, world=World(rank, size), **options) for rank in range(size)]


def alone(dataset, *args, **options):
    return Loader(dataset, *args, **{"num_workers": 0, "seed": 0, **options})


def indices(batches):
    return [row[0] for batch in batches for row in batch.tolist()]


def interleave(batches):
    """The ranks' batches of one step, as one process would have had them."""
    rows = [batch.tolist() for batch in batches]
    return [own[k] for k in range(max(map(len, rows))) for own in rows if k < len(own)]
