"""The data service for PyTorch jobs that run on Horovod."""

import sys as _sys
from importlib import import_module as _import_module
from os.path import basename as _basename
from typing import TYPE_CHECKING as _TYPE_CHECKING

from hvd_data.advice import Advice
from hvd_data.old_names import OldModules as _OldModules
from hvd_data.runtime.polling import yield_when_idle as _yield_when_idle

__version__ = "0.3.0"

_sys.meta_path.append(_OldModules())
_yield_when_idle()  # now, since the script may call hvd.init() itself

# A script pays for torch here, and not inside its first call. The command line must start at once,
# and must work where torch does not.
if _basename(_sys.argv[0]) not in ("hvd-data", "-m"):
    _import_module("torch")

__all__ = [
    "Advice",
    "ClassStratifiedSampler",
    "Data",
    "DistributedEvalSampler",
    "GroupedBatchSampler",
    "ImageFolder",
    "ImageList",
    "ImageShards",
    "ImageTable",
    "LengthBatchSampler",
    "Loader",
    "MixtureSampler",
    "PairedFolder",
    "ShardedSampler",
    "World",
    "get_loader",
    "init",
    "recipes",
    "sharded",
    "split",
    "transforms",
]

# Names load on first use, so that the command line does not wait for torch.
_HOMES = {
    "datasets": ("ImageFolder", "ImageList", "ImageShards", "ImageTable", "PairedFolder"),
    "datasets.composed.split": ("split",),
    "integrations.loader": ("Loader",),
    "recipes": ("Data", "get_loader"),
    "samplers": (
        "ClassStratifiedSampler",
        "DistributedEvalSampler",
        "GroupedBatchSampler",
        "LengthBatchSampler",
        "MixtureSampler",
        "ShardedSampler",
    ),
    "samplers.sharing": ("sharded",),
    "world": ("World", "init"),
}

if _TYPE_CHECKING:
    from hvd_data import recipes, transforms
    from hvd_data.datasets import ImageFolder, ImageList, ImageShards, ImageTable, PairedFolder
    from hvd_data.datasets.composed.split import split
    from hvd_data.integrations.loader import Loader
    from hvd_data.recipes import Data, get_loader
    from hvd_data.samplers import (
        ClassStratifiedSampler,
        DistributedEvalSampler,
        GroupedBatchSampler,
        LengthBatchSampler,
        MixtureSampler,
        ShardedSampler,
    )
    from hvd_data.samplers.sharing import sharded
    from hvd_data.world import World, init
else:

    def __getattr__(name: str) -> object:
        if name in ("elastic", "integrations", "recipes", "transforms"):
            return _import_module(f"hvd_data.{name}")
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(_import_module(f"hvd_data.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'hvd_data' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
