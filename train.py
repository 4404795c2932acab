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
from torch import nn
from torchvision import transforms

import hvd_data

SIZE = 32
GLOBAL_BATCH = 96  # the same at any -np, so every run sees the same batches
SAVE_EVERY = 4


def open_images(places, transform, **options):
    """From the first of these places that holds class folders or shards."""
    errors = []
    for place in places:
        try:
            if not place.endswith(".parquet"):
                return hvd_data.ImageFolder(place, transform, **options)
        except FileNotFoundError as error:
            errors.append(error)
        try:
            return hvd_data.ImageShards(place, transform)
        except (FileNotFoundError, NotADirectoryError) as error:
            errors.append(error)
    raise errors[0]


def places_of(data, *splits):
    """As in data/train, or data/train-0001.tar."""
    return [f"{data}/{split}{end}" for end in ("", "*.tar", "*.parquet") for split in splits]


def make_loaders(data, val_data):
    to_tensor = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]
    augment = [transforms.RandomResizedCrop(SIZE, (0.7, 1.0)), transforms.RandomHorizontalFlip()]
    centre = [transforms.Resize(SIZE), transforms.CenterCrop(SIZE)]
    is_one_split = val_data or any(sign in os.path.basename(data) for sign in "*{")
    train_places = [data] if is_one_split else places_of(data, "train")
    val_places = (
        [val_data or data] if is_one_split else places_of(data, "val", "validation", "test")
    )
    train_set = open_images(train_places, transforms.Compose(augment + to_tensor))
    classes = getattr(train_set, "classes", None)
    val_set = open_images(val_places, transforms.Compose(centre + to_tensor), classes=classes)
    train = hvd_data.Loader(train_set, global_batch_size=GLOBAL_BATCH)  # this rank's shard
    val = hvd_data.Loader(val_set, batch_size=256, mode="val")  # the whole set, in order
    return train, val


def make_network(classes):
    layers = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2)]
        layers += [nn.GroupNorm(8, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * (SIZE // 8) ** 2, classes))


def main(data, val_data, epochs, checkpoint):
    world = hvd_data.init()
    on_gpu = torch.cuda.device_count() >= world.local_size
    if world.backend == "horovod":
        import horovod.torch as hvd

        on_gpu = on_gpu and hvd.cuda_built()
    device = torch.device("cuda", world.local_rank) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)

    train, val = make_loaders(data, val_data)
    torch.set_num_threads(train.num_workers)  # this rank's share of the cores
    torch.manual_seed(0)
    model = network = make_network(max(train.dataset.targets) + 1).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=5e-4)
    if world.backend == "horovod":
        hvd.broadcast_parameters(network.state_dict(), root_rank=0)
        optimizer = hvd.DistributedOptimizer(optimizer, network.named_parameters(), groups=1)
    elif world.backend == "torch":
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
        model = nn.parallel.DistributedDataParallel(network)

    parts = {"model": network, "optimizer": optimizer, "loader": train}
    if checkpoint and checkpoint.exists():  # on every rank, at any -np
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        if world.rank == 0:
            say(f"resumed from {checkpoint} at epoch {train.epoch + 1}, step {train.step}")

    latest = None  # a copy of the last whole step, since a signal can come in the middle of one
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        while train.epoch < epochs:
            for images, labels in train:
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
                loss.backward()
                optimizer.step()
                if world.rank == 0 and checkpoint:
                    latest = copy.deepcopy({name: p.state_dict() for name, p in parts.items()})
                    if train.step % SAVE_EVERY == 0:
                        save_atomically(latest, checkpoint)
                if world.rank == 0:
                    show_progress(train, epochs, loss)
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


def show_progress(loader, epochs, loss):
    """In whole lines: a bar that redraws itself is garbled by horovodrun's tags."""
    step, steps = loader.step, len(loader)
    if step == steps or step % max(4, steps // 4) == 0:
        bar = ("#" * (20 * step // steps)).ljust(20, ".")
        say(f"epoch {loader.epoch + 1}/{epochs} [{bar}] {step}/{steps} loss={loss.item():.3f}")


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
    parser.add_argument(
        "--data", help="a folder, zip, tar or URL with train and val or test: folders or shards"
    )
    parser.add_argument("--val", help="what to evaluate on, if --data is the training set alone")
    parser.add_argument("--epochs", type=int, help="default: 6, or 3 on the generated images")
    parser.add_argument("--checkpoint", type=Path, help="save here, and resume if it exists")
    args = parser.parse_args()
    epochs = (6 if args.data else 3) if args.epochs is None else args.epochs
    with tempfile.TemporaryDirectory() as scratch:
        if args.data is None:
            generate_images(Path(scratch))
        main(args.data or scratch, args.val, epochs, args.checkpoint)
