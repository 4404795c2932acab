"""Three established loader interfaces, each a thin layer over `Loader`."""

from hvd_data.recipes.deepdeblur import Data
from hvd_data.recipes.paws import finetune_loader, semi_supervised_loaders
from hvd_data.recipes.smit import get_loader

__all__ = ["Data", "finetune_loader", "get_loader", "semi_supervised_loaders"]
