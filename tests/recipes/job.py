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

from hvd_data import Data, get_loader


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
(folder / f"rank{hvd.rank()}.json").write_text(json.dumps(report))

for name in ("smit", "deepdeblur", "paws"):
    runpy.run_path(str(Path(__file__).parents[2] / f"examples/{name}.py"), run_name="__main__")
