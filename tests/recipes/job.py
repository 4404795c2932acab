"""Run by test_launch.py on each rank: the three examples, and what only a real job shows."""

import json
import os
import random
import runpy
import sys
from argparse import Namespace
from pathlib import Path

import horovod.torch as hvd
import pytest

from hvd_data import Data, World, get_loader
from hvd_data.recipes import finetune_loader, init_data, make_transforms, semi_supervised_loaders


class SelfShuffling(list):
    def __init__(self, image_size, mode_data, transform, mode, shuffling, verbose):
        super().__init__(random.sample(range(12), 12))
        self.verbose = verbose


folder = Path(sys.argv.pop())
random.seed(os.getpid())
loader = get_loader("faces", 8, 2, SelfShuffling)
report = {"verbose": loader.dataset.verbose, "seen": [int(n) for batch in loader for n in batch]}

args = Namespace(do_train=True, data_train="REDS", data_root=folder, batch_size=4, patch_size=4)
args.num_workers = 0
report["pairs"] = [batch[3].tolist() for batch in Data(args).get_loader()["train"]]
with pytest.raises(ValueError, match=r"job of 2 ranks.*shard=False"):
    Data(Namespace(**vars(args), distributed=False))
Data(Namespace(**vars(args), distributed=False), shard=False)
Data(Namespace(do_train=False, distributed=False))


def paws_labels(**choice):
    both = make_transforms("cifar10", unlabeled_frac=0, **choice)
    options = {"root_path": folder, "image_folder": "REDS", "world_size": 1, "rank": 0}
    loader, _ = init_data("cifar10_fine_tune", *both, None, 1, None, **options)
    return [int(label) for _, label in loader]


alone = {"rank": 0, "world_size": 1}
semi = {"labelled": 1, "classes_per_batch": 0, "transform": int}
for build in (
    lambda: Data(Namespace(**vars(args), **alone, distributed=True)),
    lambda: finetune_loader(range(4), 2, **alone),
    lambda: semi_supervised_loaders(range(4), 2, 0, **semi, **alone),
):
    with pytest.raises(ValueError, match="rank=0 and world_size=1"):
        build()
finetune_loader(range(4), 2, mode="val", **alone)
finetune_loader(range(4), 2, world=World())
report["paws"] = {"training": paws_labels(), "validation": paws_labels(force_center_crop=True)}
(folder / f"rank{hvd.rank()}.json").write_text(json.dumps(report))

for name in ("smit", "deepdeblur", "paws"):
    runpy.run_path(str(Path(__file__).parents[2] / f"examples/{name}.py"), run_name="__main__")
