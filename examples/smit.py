"""SMIT's loader interface: learns the emotion in a RafD folder.

horovodrun -np 2 python examples/smit.py [--root data/RafD]
"""

import argparse
import tempfile
from pathlib import Path

import horovod.torch as hvd
import numpy as np
import torch
from PIL import Image
from torch import nn

from hvd_data import get_loader


def generate(root):
    """Stand-ins with RafD's names, in one colour per emotion."""
    random = np.random.default_rng(0)
    (root / "faces").mkdir()
    for subject in range(20):
        for channel, emotion in enumerate(["happy", "sad", "angry"]):
            pixels = random.integers(0, 128, (40, 40, 3), dtype=np.uint8)
            pixels[..., channel] += 127
            name = f"Rafd090_{subject:02}_Kid_female_{emotion}_frontal.jpg"
            Image.fromarray(pixels).save(root / "faces" / name)
    return root


def main(root):
    train = get_loader("faces", 32, batch_size=4, dataset="RafD", mode="train", root=root)
    test = get_loader("faces", 32, batch_size=4, dataset="RafD", mode="test", root=root)

    torch.manual_seed(0)
    emotions = len(train.dataset.selected_attrs)
    model = nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.Flatten(), nn.Linear(3 * 8 * 8, emotions))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    optimizer = hvd.DistributedOptimizer(optimizer, model.named_parameters())
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)

    for epoch in range(3):
        for images, labels, _paths in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        train.dataset.shuffle(epoch)

    if hvd.rank() == 0:  # the test loader is whole, and never waits for the other ranks
        hits = [model(images).argmax(1) == labels.argmax(1) for images, labels, _paths in test]
        print(f"smit: accuracy={torch.cat(hits).float().mean():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="a folder with faces/Rafd*.jpg (default: generate one)")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().root or generate(Path(scratch)))
