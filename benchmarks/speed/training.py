"""Images a second with a ResNet-50 in the loop, on a GPU.

example: python -m benchmarks.speed.training --seconds 10
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torchvision.datasets import ImageFolder
from torchvision.models import resnet50

import hvd_data
from benchmarks.speed import baselines, report
from benchmarks.speed.corpus import Trees, default_corpus
from hvd_data.runtime.resources import usable_cores

WARM_UP_STEPS = 12


class OwnFolder(ImageFolder):
    """Its `__getitem__` keeps it off the fast path, as a script's own `Dataset` is."""

    def __getitem__(self, index: int) -> Any:
        return super().__getitem__(index)


def rate(batches: Iterable[Any], device: torch.device, seconds: float) -> float:
    model = resnet50().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 0.01, 0.9)
    for step, (images, labels) in enumerate(batches, -WARM_UP_STEPS):
        images = images.to(device, non_blocking=True, memory_format=torch.channels_last)
        with torch.autocast(device.type, torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(
                model(images), labels.to(device, non_blocking=True)
            )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step <= 0:
            loss.item()  # which waits for the device
            start = time.monotonic()
        elif time.monotonic() - start > seconds:
            break
    loss.item()
    return step * len(images) / (time.monotonic() - start)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.training", description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each loader (default: 10)")
    parser.add_argument("--batch", type=int, default=256, help="(default: 256)")
    parser.add_argument("--device", type=torch.device, default="cuda", help="(default: cuda)")
    arguments = parser.parse_args()
    size, device, cores = arguments.batch, arguments.device, usable_cores()
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory(prefix="hvd-data-bench-") as scratch:
        root, transform = (
            Trees(Path(scratch), default_corpus(), cores).photos,
            baselines.crop_transform(),
        )
        folder, own = ImageFolder(root, transform), OwnFolder(root, transform)
        options = {"shuffle": True, "pin_memory": device.type == "cuda"}
        ready = (
            torch.randn(size, 3, 224, 224, device=device),
            torch.zeros(size, device=device).long(),
        )
        loaders = {
            "none: one batch on the device": lambda: itertools.repeat(ready),
            "stock `DataLoader`": lambda: baselines.stock_loader(folder, size, cores, **options),
            "`Loader`, your own `Dataset`": lambda: hvd_data.Loader(own, size, **options),
            "`Loader`, fast path": lambda: hvd_data.Loader(folder, size, **options),
            "`Loader`, fast path, `device=`": lambda: hvd_data.Loader(folder, size, device=device),
        }
        print(f"{report.machine()}; batches of {size}.\n\n| Loader | Images/s |\n| --- | --- |")
        for name, build in loaders.items():
            print(f"| {name} | {rate(build(), device, arguments.seconds):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
