"""A dataset's image files, and the one way to their pixels."""

import os
from pathlib import Path

from PIL import Image

from hvd_data.images.cache import PixelCache, open_cache
from hvd_data.images.decoding import read_image
from hvd_data.images.pillow_guards import croppable
from hvd_data.storage.packed import PackedStrings


class ImageFiles:
    """`paths` are relative to `root`, except where a label file gave absolute ones."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        paths: PackedStrings,
        exif: bool = True,
        cache: PixelCache | None = None,
    ) -> None:
        self.root = str(Path(root).expanduser().absolute())
        self.paths = paths
        self.exif = exif
        self.cache = cache

    def __len__(self) -> int:
        return len(self.paths)

    def path(self, index: int) -> str:
        return os.path.join(self.root, self.paths[index])

    def decode(self, index: int) -> Image.Image:
        """The image, from disk."""
        return read_image(self.path(index), self.exif)

    def load(self, index: int) -> Image.Image:
        """The image, through the cache where there is one."""
        if self.cache is None:
            return self.decode(index)
        return croppable(self.cache.load(self.path(index), self.exif, lambda: self.decode(index)))


def cache_for(root: str | os.PathLike[str], budget: str | int | None) -> PixelCache | None:
    """Datasets over one folder with one budget share a cache, however they spell the folder."""
    return open_cache(budget, scope=os.path.realpath(os.path.expanduser(root)))
