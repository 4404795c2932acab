"""PAWS's loader interfaces: learns from a quarter of the labels, then fits a classifier.

horovodrun -np 2 python examples/paws.py [--data FOLDER]
"""

import argparse
import copy
import tempfile
from pathlib import Path

import horovod.torch as hvd
import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy, normalize, one_hot
from torchvision import transforms

import hvd_data
from hvd_data.recipes import finetune_loader, semi_supervised_loaders


def generate(folder):
    """Noisy stripes, which run another way in each class."""
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:32, :32] // 3 % 2
    for name, pattern in {"rows": rows, "columns": columns, "checks": rows ^ columns}.items():
        (folder / name).mkdir()
        for number in range(24):
            pixels = 160 * pattern[..., None] + random.integers(0, 96, (32, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def distributed_adam(model, name):
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    return hvd.DistributedOptimizer(optimizer, model.named_parameters(prefix=name))


def pretrain(encoder, dataset):
    """Each view is labelled by its likeness to the labelled images, and the views must agree."""
    unlabelled, _, labelled, _ = semi_supervised_loaders(
        dataset,
        batch_size=6,
        images_per_class=2,
        labelled=0.25,
        classes_per_batch=3,
        small_views=2,
        preset="cifar10",
    )
    optimizer = distributed_adam(encoder, "encoder")
    for _epoch in range(3):
        for (*views, _), (support, labels) in zip(unlabelled, labelled.stream(), strict=False):
            optimizer.zero_grad()
            anchors, classes = normalize(encoder(support)), one_hot(labels).float()
            likeness = [normalize(encoder(view)) @ anchors.T / 0.1 for view in views]
            first, *others = (scores.softmax(1) @ classes for scores in likeness)
            target = normalize(first.detach() ** 4, p=1)
            loss = sum(cross_entropy((guess + 1e-6).log(), target) for guess in others)
            spread = torch.cat(others).mean(0) + 1e-6  # keeps all classes in use
            (loss / len(others) + (spread * spread.log()).sum()).backward()
            optimizer.step()


def main(folder):
    hvd.init()
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Conv2d(3, 16, 5), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    pretrain(encoder, hvd_data.ImageFolder(folder))

    plain = [transforms.Resize((32, 32)), transforms.ToTensor(), transforms.Normalize(0.5, 0.2)]
    dataset = hvd_data.ImageFolder(folder, transforms.Compose(plain))
    # A copy, since the first optimizer's hooks stay on the encoder's own parameters.
    model = nn.Sequential(copy.deepcopy(encoder), nn.Linear(16, len(dataset.classes)))
    optimizer = distributed_adam(model, "classifier")
    train, sampler = finetune_loader(dataset, 4, stratify=True, classes_per_batch=3)
    sampler.set_inner_epochs(20)
    for images, labels in train:
        optimizer.zero_grad()
        cross_entropy(model(images), labels).backward()
        optimizer.step()

    if hvd.rank() == 0:
        whole, _ = finetune_loader(dataset, 64, mode="val")
        hits = torch.cat([model(images).argmax(1) == labels for images, labels in whole])
        print(f"paws: training_accuracy={hits.float().mean():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder per class, three or more (default: generate one)")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().data or generate(Path(scratch)))
