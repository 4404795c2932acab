"""What the order costs: the time and memory from nothing to the first batch.

Each case runs in a process of its own, so that the peak memory is its own.
"""

import multiprocessing
import resource
import time

import numpy as np
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler

from hvd_data import ClassStratifiedSampler, Loader, World
from hvd_data.samplers import MixtureSampler

RANK = World(rank=1, size=4)


def ours(length):
    return Loader(range(length), 256, num_workers=0, world=RANK)


def resumed(length):
    loader = ours(length)
    loader.load_state_dict({**loader.state_dict(), "epoch": 90, "position": length - 10_000})
    return loader


def torchs(length):
    return DataLoader(range(length), 256, sampler=DistributedSampler(range(length), 4, 1))


def stratified(length):
    labels = (np.arange(length) % 1000).tolist()
    sampler = ClassStratifiedSampler(labels, 4, 1, batch_size=7, classes_per_batch=15)
    return Loader(range(length), batch_sampler=sampler, num_workers=0)


def mixture(length):
    parts = ConcatDataset([range(length // 10 * tenths) for tenths in (6, 3, 1)])
    sampler = MixtureSampler(parts, [0.5, 0.3, 0.2], num_replicas=4, rank=1)
    return Loader(parts, 256, sampler=sampler, num_workers=0)


CASES = [
    ("`Loader`", ours, 10**9),
    ("`Loader`, resumed near the end of epoch 90", resumed, 10**9),
    ("`MixtureSampler`, 3 parts", mixture, 10**9),
    ("torch's `DistributedSampler`", torchs, 10**8),
    ("`ClassStratifiedSampler`, 1,000 classes", stratified, 1_280_000),
]


def first_batch(make, length):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    started = time.perf_counter()
    next(iter(make(length)))
    seconds = time.perf_counter() - started
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024


if __name__ == "__main__":
    print("| order | samples | first batch | added memory |\n| --- | ---: | ---: | ---: |")
    for name, make, length in CASES:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            seconds, megabytes = pool.apply(first_batch, (make, length))
        print(f"| {name} | {length:,} | {seconds:.3f} s | {megabytes:,.0f} MB |")
