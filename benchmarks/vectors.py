"""What AVX-512 adds to a loader's rate: `HVD_DATA_CORPUS=... python benchmarks/vectors.py`."""

import os
import random
import statistics
import time
import warnings
from pathlib import Path

from torchvision import transforms

import hvd_data
from hvd_data.native import core

ROUNDS = 25
STEPS = {
    "crop and flip": [],
    "with ColorJitter": [transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)],
    "with GaussianBlur": [transforms.GaussianBlur(23)],
}
# The second AVX2 shows what noise alone gives.
BITS = {"AVX2": 256, "AVX2 again": 256, "AVX-512": 512}


def loader_with(steps, paths):
    crop = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    transform = transforms.Compose([*crop, *steps, transforms.ToTensor()])
    dataset = hvd_data.ImageList(paths, [0] * len(paths), transform=transform)
    return hvd_data.Loader(dataset, batch_size=64, shuffle=True)


def seconds_for(loader, epoch, bits):
    core.library().hvd_limit_vectors(bits)
    loader.set_epoch(epoch)
    started = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - started


if __name__ == "__main__":
    if "AVX-512" not in core.features():
        raise SystemExit(f"This needs a processor with AVX-512; the core has {core.features()}")
    warnings.filterwarnings("ignore", "The loop spent")
    paths = sorted(map(str, Path(os.environ["HVD_DATA_CORPUS"]).glob("photos/*"))) * 6
    for work, steps in STEPS.items():
        loader = loader_with(steps, paths)
        seconds_for(loader, 0, 256)
        rounds = [
            {name: seconds_for(loader, epoch, BITS[name]) for name in random.sample([*BITS], 3)}
            for epoch in range(ROUNDS)
        ]
        for name in ("AVX2 again", "AVX-512"):
            low, median, high = statistics.quantiles(took["AVX2"] / took[name] for took in rounds)
            print(f"{work:18} {name:11} {median:.2f}x (quartiles {low:.2f} to {high:.2f})")
