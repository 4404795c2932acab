"""The modules by which pickles of version 0.1 name their classes."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

# A module that is gone, where its classes are now, and their names.
_HOMES = {
    "datasets.cache": ("images.cache", "PixelCache"),
    "datasets.deblur": ("recipes.deblur.datasets", "DeblurDataset"),
    "datasets.packed": ("storage.packed", "PackedStrings"),
    "datasets.smit": ("recipes.smit.datasets", "AttributeDataset", "SmitFolder"),
    "datasets.views": ("recipes.paws.views", "FlatViews"),
    "launcher": ("runtime.launcher", "Place"),
    "loader.engine": ("engines.contract", "SampleError"),
    "loader.reading": ("engines.reading", "SampleReader", "fetch_item"),
    "loader.schedules": (
        "samplers.schedules",
        *("ForeignSchedule", "OwnSchedule", "SamplerSchedule", "StrataSchedule"),
    ),
    "loader.service": ("loader.upgrading", "Service"),
    "loader.substitutes": ("order.substitutes", "Substitutes"),
    "order.stretches": ("order.strided", "Tail"),
    "recipes.deepdeblur": ("recipes.deblur.data", "Data"),
    "transforms.deblur": ("recipes.deblur.transform", "DeblurTransform"),
    "transforms.multi_view": ("images.multi_view", "MultiView"),
    "transforms.photometric": ("images.photometric", "RandomRadiusBlur", "RandomThresholdSolarize"),
}


def keep_old_names() -> None:
    for old, (home, *names) in _HOMES.items():
        sys.modules[f"hvd_data.{old}"] = alias = ModuleType(f"hvd_data.{old}")
        vars(alias)["__getattr__"] = partial(_find, names, home)


def _find(known: list[str], home: str, name: str) -> object:
    if name not in known:
        raise AttributeError(name)
    return getattr(import_module(f"hvd_data.{home}"), name)
