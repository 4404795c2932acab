"""Finding images and their labels."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__all__ = ["ImageFolder", "ImageList", "ImageShards", "ImageTable", "PairedFolder"]

# The datasets load on first use: the scanner and the table reader need no torch.
_HOMES = {
    "ImageFolder": "folders.image_folder",
    "ImageList": "lists.image_list",
    "ImageShards": "shards",
    "ImageTable": "tables.image_table",
    "PairedFolder": "folders.paired_folder",
}

if _TYPE_CHECKING:
    from hvd_data.datasets.folders.image_folder import ImageFolder
    from hvd_data.datasets.folders.paired_folder import PairedFolder
    from hvd_data.datasets.lists.image_list import ImageList
    from hvd_data.datasets.shards import ImageShards
    from hvd_data.datasets.tables.image_table import ImageTable
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
