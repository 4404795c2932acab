"""Three established loader interfaces, each a thin layer over `Loader`."""

from hvd_data.recipes.deblur.data import Data
from hvd_data.recipes.paws.data_manager import init_data, make_multicrop_transform, make_transforms
from hvd_data.recipes.paws.loaders import finetune_loader, semi_supervised_loaders
from hvd_data.recipes.smit.loaders import get_loader

__all__ = [
    "Data",
    "finetune_loader",
    "get_loader",
    "init_data",
    "make_multicrop_transform",
    "make_transforms",
    "semi_supervised_loaders",
]
