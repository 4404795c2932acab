"""Loaders of each kind, pickled in mid-epoch with what they gave next.

`python tests/pickled_loaders.py FILE` writes the fixture of the version that it imports.
"""

import json
import operator
import pickle
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import BatchSampler, ConcatDataset, DistributedSampler
from torchvision.transforms import ToTensor

import hvd_data
from hvd_data import Loader, World, recipes

NUMBERS = list(range(14))
IN_PROCESS = {"num_workers": 0}


def write_pictures(root):
    ramp = Image.linear_gradient("L").resize((24, 24))
    for number in range(6):
        picture = Image.merge("RGB", (ramp, ramp, Image.new("L", ramp.size, 40 * number)))
        for name in (
            f"classes/{number % 2}/{number}.png",
            f"GOPRO_Large/train/scene/blur_gamma/{number}.png",
            f"GOPRO_Large/train/scene/sharp/{number}.png",
            f"data/Rafd090_0{number}_Caucasian_male_{('sad', 'happy')[number % 2]}_left.png",
        ):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            picture.save(root / name)


def numbers(*batch_size, **options):
    return Loader(NUMBERS, *batch_size, **IN_PROCESS, **options)


def deblur(root):
    args = Namespace(do_train=True, data_train="GOPRO_Large", data_root=str(root), batch_size=2)
    vars(args).update(patch_size=8, augment=True, gaussian_pyramid=True, n_scales=2)
    return hvd_data.Data(args, builtin=True, **IN_PROCESS).get_loader()["train"]


def paws(root, preset):
    dataset = hvd_data.ImageFolder(root / "classes")
    return recipes.semi_supervised_loaders(
        dataset, 2, 1, labelled=1.0, classes_per_batch=2, preset=preset, **IN_PROCESS
    )


BUILDERS = {
    "shuffled": lambda root: numbers(3, seed=5, drop_last=True, max_errors=2, fast=False),
    "a rank": lambda root: numbers(global_batch_size=4, world=World(1, 2)),
    "evaluation": lambda root: numbers(4, mode="val", collate_fn=torch.tensor),
    "weighted": lambda root: numbers(4, weights=[1, 3] * 7),
    "our sampler": lambda root: numbers(2, sampler=hvd_data.ShardedSampler(NUMBERS, 2, 1, seed=3)),
    "torch's sampler": lambda root: numbers(
        batch_sampler=BatchSampler(DistributedSampler(NUMBERS, 2, 0), 2, drop_last=False)
    ),
    "SMIT's folder": lambda root: hvd_data.get_loader("normal", 16, 2, root / "classes"),
    "SMIT's RafD": lambda root: hvd_data.get_loader("normal", 16, 2, "RafD", root=str(root)),
    "DeepDeblur": deblur,
    "PAWS, unlabelled": lambda root: paws(root, "imagenet")[0],
    "PAWS, labelled": lambda root: paws(root, "cifar10")[2],
}
PARTS = ConcatDataset([NUMBERS, list(range(100, 106))])
SINCE_0_2 = {
    "mixture": lambda root: Loader(
        PARTS, 3, sampler=hvd_data.MixtureSampler(PARTS, [1, 2], seed=4), **IN_PROCESS
    ),
    "groups": lambda root: numbers(batch_sampler=hvd_data.GroupedBatchSampler([0, 1] * 7, 2)),
    "repeats": lambda root: numbers(3, sampler=hvd_data.ShardedSampler(NUMBERS, repeats=2)),
    "finished": lambda root: numbers(3, device="cpu", batch_transform=operator.neg),
    "blocks": lambda root: Loader(
        hvd_data.ImageFolder(root / "classes", ToTensor()), 1, shuffle="blocks", **IN_PROCESS
    ),
}


def figures(value):
    """Each sample's mean, or its number."""
    if isinstance(value, torch.Tensor):
        return value.double().reshape(len(value), -1).mean(1).round(decimals=3).tolist()
    if isinstance(value, str):
        return [sum(Path(value).name.encode())]
    return [figure for part in value for figure in figures(part)]


def sampler_of(loader):
    return loader.batch_sampler if loader.batch_size is None else loader.sampler


def record(loader, root):
    list(loader)
    batches = iter(loader)
    next(batches), next(batches)
    # Only this protocol has no lengths before its strings, so that the root can be replaced.
    pickled = pickle.dumps((sampler_of(loader), loader), 0).decode("latin-1")
    return {
        "pickle": pickled.replace(str(root), "{root}"),
        "rest": figures(list(batches)),
        "next epoch": figures(list(loader)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_pictures(root := Path(folder))
        builders = BUILDERS | (SINCE_0_2 if hasattr(hvd_data, "MixtureSampler") else {})
        records = {name: record(build(root), root) for name, build in builders.items()}
    lines = (f"{json.dumps(name)}: {json.dumps(one)}" for name, one in records.items())
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n")
