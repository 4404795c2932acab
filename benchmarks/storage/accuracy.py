"""Whether the block order trains as well as a full shuffle, from shards sorted by class."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import torch
from torchvision import transforms as T

import train
from benchmarks.speed.corpus import default_corpus
from benchmarks.storage.data import samples
from benchmarks.storage.results import Line
from hvd_data import Loader
from hvd_data.datasets import ImageFolder, ImageShards
from tests.storage.making import write_webdataset

_SEEDS, _EPOCHS = range(5), 6
_TO_TENSOR = [T.ToTensor(), T.Normalize([0.5] * 3, [0.25] * 3)]


def accuracy(scratch: Path) -> Iterator[Line]:
    cifar = default_corpus() / "cifar10"
    members = ({"jpg": data, "cls": label} for data, label in samples(cifar / "train"))
    shards = write_webdataset(scratch / "cifar", members, 300)
    augment = [T.RandomResizedCrop(train.SIZE, (0.7, 1.0)), T.RandomHorizontalFlip()]
    train_set = ImageShards(shards, T.Compose(augment + _TO_TENSOR))
    test = Loader(ImageFolder(cifar / "test", T.Compose(_TO_TENSOR)), 256, mode="val")
    for how, order in (("blocks", "the block order"), ("full", "a full shuffle")):
        loaders = (Loader(train_set, train.GLOBAL_BATCH, shuffle=how, seed=s) for s in _SEEDS)
        scores = [_trained(loader, test) for loader in loaders]
        mean, spread = statistics.mean(scores), statistics.stdev(scores)
        yield Line(f"CIFAR-10 accuracy in {order}", f"{mean:.3f} ± {spread:.3f}")


def _trained(loader: Loader, test: Loader) -> float:
    torch.manual_seed(loader.seed)
    network = train.make_network(10)
    optimizer = torch.optim.Adam(network.parameters(), lr=5e-4)
    for images, labels in loader.stream(_EPOCHS * len(loader)):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
    with torch.no_grad():
        return sum((network(x).argmax(1) == y).sum().item() for x, y in test) / len(test.dataset)
