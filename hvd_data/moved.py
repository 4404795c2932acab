"""The modules by which pickles of version 0.1 name their classes."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

# A module that is gone, its class, and where that is now.
_HOMES = {
    "datasets.cache": ("PixelCache", "images.cache"),
    "datasets.packed": ("PackedStrings", "storage.packed"),
    "launcher": ("Place", "runtime.launcher"),
    "transforms.multi_view": ("MultiView", "images.multi_view"),
}


def keep_old_names() -> None:
    for old, (name, home) in _HOMES.items():
        sys.modules[f"hvd_data.{old}"] = alias = ModuleType(f"hvd_data.{old}")
        vars(alias)["__getattr__"] = partial(_find, name, home)


def _find(known: str, home: str, name: str) -> object:
    if name != known:
        raise AttributeError(name)
    return getattr(import_module(f"hvd_data.{home}"), name)
