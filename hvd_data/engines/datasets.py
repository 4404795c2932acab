"""Which datasets the core can stand in for."""

from typing import Any

import torchvision
from torch.utils.data import Subset
from torchvision.datasets import folder

from hvd_data.compiler.chains import is_unpatched
from hvd_data.compiler.translations import Unrecognised, need
from hvd_data.datasets.base import ImageDataset
from hvd_data.datasets.deblur import DeblurDataset
from hvd_data.datasets.paired import PairedFolder
from hvd_data.datasets.views import FlatViews
from hvd_data.engines.origins import DeblurPairs, Origin, OwnImages, Pairs, TorchvisionImages, Views

_READING_METHODS = ("__getitem__", "__getitems__", "item", "load")


def find_origin(dataset: Any, subsets: tuple[Subset[Any], ...] = ()) -> Origin:
    """By exact type, since a subclass may read its samples in any way."""
    origin = _origin_by_type(dataset, subsets)
    for name in _READING_METHODS:
        method = getattr(dataset, name, None)
        need(method is None or is_unpatched(method), f"the dataset's {name} has been replaced")
    return origin


def _origin_by_type(dataset: Any, subsets: tuple[Subset[Any], ...]) -> Origin:
    kind = type(dataset)
    if kind is Subset:
        return find_origin(dataset.dataset, (*subsets, dataset))
    if kind is FlatViews:
        inner = find_origin(dataset.dataset, subsets)
        need(isinstance(inner, OwnImages | TorchvisionImages), "the views are of no plain images")
        return Views(inner.dataset, inner.subsets, dataset, inner)
    if kind is torchvision.datasets.ImageFolder:
        need(_is_pillow(dataset.loader), "the dataset has a loader of its own")
        return TorchvisionImages(dataset, subsets)
    if kind in (PairedFolder, DeblurDataset):
        return (Pairs if kind is PairedFolder else DeblurPairs)(dataset, subsets)
    if issubclass(kind, ImageDataset) and kind.__module__.startswith("hvd_data."):
        return OwnImages(dataset, subsets)
    raise Unrecognised(
        f"the dataset is a {kind.__name__}, which is neither hvd_data's nor a plain ImageFolder"
    )


def _is_pillow(loader: Any) -> bool:
    if loader is folder.default_loader and torchvision.get_image_backend() == "PIL":
        return is_unpatched(loader) and _is_pillow(folder.pil_loader)
    return loader is folder.pil_loader and is_unpatched(loader) and loader.__name__ == "pil_loader"
