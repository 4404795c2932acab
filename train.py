"""Train a small image classifier: `horovodrun -np 4 python train.py`, or `python train.py`."""

import argparse
import copy
import os
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from rich.progress import track
from torch import nn
from torchvision import transforms

import hvd_data

SIZE = 32
GLOBAL_BATCH = 64  # the same at any -np, so the run sees the same batches
SAVE_EVERY = 5


def make_loaders(folder):
    to_tensor = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]
    augment = [transforms.RandomResizedCrop(SIZE, (0.7, 1.0)), transforms.RandomHorizontalFlip()]
    train_set = hvd_data.ImageFolder(folder / "train", transforms.Compose(augment + to_tensor))
    val_set = hvd_data.ImageFolder(
        folder
        / ("test" if (folder / "test").is_dir() and not (folder / "val").is_dir() else "val"),
        transforms.Compose([transforms.Resize(SIZE), transforms.CenterCrop(SIZE), *to_tensor]),
        classes=train_set.classes,
    )
    train = hvd_data.Loader(train_set, global_batch_size=GLOBAL_BATCH)  # this rank's shard
    val = hvd_data.Loader(val_set, batch_size=256, mode="val")  # the whole set, in order
    return train, val


def make_network(classes):
    layers = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2)]
        layers += [nn.GroupNorm(8, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * (SIZE // 8) ** 2, classes))


def main(folder, epochs, checkpoint):
    world = hvd_data.init()
    on_gpu = torch.cuda.device_count() >= world.local_size
    device = torch.device("cuda", world.local_rank) if on_gpu else torch.device("cpu")
    if world.backend == "horovod":
        import horovod.torch as hvd

        device = device if hvd.cuda_built() else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    train, val = make_loaders(folder)
    torch.set_num_threads(train.num_workers)  # this rank's share of the cores
    torch.manual_seed(0)
    model = network = make_network(len(train.dataset.classes)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=5e-4)

    parts = {"model": network, "optimizer": optimizer, "loader": train}
    if checkpoint and checkpoint.exists():  # on every rank, at any -np
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        if world.rank == 0:
            say(f"resumed from {checkpoint} at epoch {train.epoch}, step {train.step}")

    if world.backend == "horovod":
        hvd.broadcast_parameters(network.state_dict(), root_rank=0)
        parts["optimizer"] = optimizer = hvd.DistributedOptimizer(
            optimizer, named_parameters=network.named_parameters()
        )
    elif world.backend == "torch":
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
        model = nn.parallel.DistributedDataParallel(network)

    latest = None  # a copy of the last whole step, since a signal can come in the middle of one
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while train.epoch < epochs:
            title = f"epoch {train.epoch + 1}/{epochs}"
            batches = iter(train)
            for images, labels in track(batches, title) if world.rank == 0 else batches:
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(images.to(device)), labels.to(device)).backward()
                optimizer.step()
                if checkpoint and world.rank == 0:
                    latest = copy.deepcopy({name: p.state_dict() for name, p in parts.items()})
                    if train.step % SAVE_EVERY == 0:
                        save_atomically(latest, checkpoint)
    finally:
        if latest:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            save_atomically(latest, checkpoint)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    if world.backend == "torch":
        torch.distributed.destroy_process_group()
    if world.rank == 0:  # an evaluation loader never waits for the other ranks
        with torch.no_grad():
            hits = sum((network(x.to(device)).argmax(1).cpu() == y).sum().item() for x, y in val)
        say(f"ranks={world.size} accuracy={hits / len(val.dataset):.2f}")


def save_atomically(state, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def say(line):
    print(line + "\n", end="", flush=True)  # in one write: horovodrun tags each


def generate_images(folder):
    """Noisy stripes in four patterns. Each rank makes the same files, so no disk is shared."""
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[:SIZE, :SIZE]
    rings = np.hypot(rows - SIZE / 2, columns - SIZE / 2)
    patterns = {"rows": rows, "columns": columns, "diagonals": rows + columns, "rings": rings}
    for split, count in (("train", 160), ("val", 40)):
        for name, pattern in patterns.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                waves = np.sin(pattern * random.uniform(0.5, 1.2) + random.uniform(0, 7))
                pixels = waves[..., None] * random.uniform(10, 50, 3)
                pixels = (pixels + random.normal(128, 40, pixels.shape)).clip(0, 255)
                Image.fromarray(pixels.astype(np.uint8)).save(
                    folder / split / name / f"{number}.jpg"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with train/, and val/ or test/")
    parser.add_argument("--epochs", type=int, help="default: 8, or 3 on the generated images")
    parser.add_argument("--checkpoint", type=Path, help="save here, and resume if it exists")
    args = parser.parse_args()
    epochs = (8 if args.data else 3) if args.epochs is None else args.epochs
    with tempfile.TemporaryDirectory() as scratch:
        if args.data is None:
            generate_images(Path(scratch))
        main(args.data or Path(scratch), epochs, args.checkpoint)
