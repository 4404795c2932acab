"""Run by test_launch.py on each rank: the three examples, and what only a real job shows."""

import json
import os
import random
import runpy
import sys
import warnings
from argparse import Namespace
from pathlib import Path

import horovod.torch as hvd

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
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    Data(Namespace(do_train=False, distributed=False))
report["warning"] = str(caught[0].message)


def warns_of_ranks(build):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        build()
    return any("rank=0 and world_size=1" in str(warning.message) for warning in caught)


def paws_labels(**choice):
    both = make_transforms("cifar10", unlabeled_frac=0, **choice)
    options = {"root_path": folder, "image_folder": "REDS", "world_size": 1, "rank": 0}
    loader, _ = init_data("cifar10_fine_tune", *both, None, 1, None, **options)
    return [int(label) for _, label in loader]


alone = {"rank": 0, "world_size": 1}
semi = {"labelled": 1, "classes_per_batch": 0, "transform": int}
report["warned"] = [
    warns_of_ranks(lambda: Data(Namespace(**vars(args), **alone, distributed=True))),
    warns_of_ranks(lambda: finetune_loader(range(4), 2, **alone)),
    warns_of_ranks(lambda: semi_supervised_loaders(range(4), 2, 0, **semi, **alone)),
    warns_of_ranks(lambda: finetune_loader(range(4), 2, mode="val", **alone)),
    warns_of_ranks(lambda: finetune_loader(range(4), 2, world=World())),
]
report["paws"] = {"training": paws_labels(), "validation": paws_labels(force_center_crop=True)}
(folder / f"rank{hvd.rank()}.json").write_text(json.dumps(report))

for name in ("smit", "deepdeblur", "paws"):
    runpy.run_path(str(Path(__file__).parents[2] / f"examples/{name}.py"), run_name="__main__")
