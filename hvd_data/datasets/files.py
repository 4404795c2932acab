"""A dataset's encoded images, and the one way to their pixels."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from hvd_data.images.cache import PixelCache, open_cache
from hvd_data.images.decoding import MAX_PIXELS, decode_image
from hvd_data.images.pillow_guards import croppable
from hvd_data.native.inputs import Inputs, Turning
from hvd_data.order.keys import Indices
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.source import LocalFiles, Source


class EncodedImages:
    """The `Images` of any source. `root` says where it is, for people."""

    def __init__(
        self, source: Source, root: str, exif: bool = True, cache: PixelCache | None = None
    ) -> None:
        self.source, self.root = source, root
        self.exif = exif
        self.cache = cache

    def __len__(self) -> int:
        return len(self.source)

    @property
    def turning(self) -> Turning:
        return "apply" if self.exif else "ignore"

    def path(self, index: int) -> str:
        return self.source.name(index)

    def digest(self) -> str:
        return self.source.digest()

    def decode(self, index: int) -> Image.Image:
        """The image, from its bytes."""
        with self.source.open(index) as file:
            return decode_image(file, self.path(index), self.exif)

    def load(self, index: int) -> Image.Image:
        """The image, through the cache where there is one."""
        if self.cache is None:
            return self.decode(index)
        version = partial(self.source.version, index)
        return croppable(self.cache.load(version, self.turning, lambda: self.decode(index)))

    def fetch(self, indices: Indices) -> Inputs:
        located: Any = self.source.fetch(indices)
        memory = None if self.cache is None else self.cache.memory
        return Inputs(located, self.turning, MAX_PIXELS, cache=memory)


class ImageFiles(EncodedImages):
    """Local files. `paths` are relative to `root`, except where a label file gave absolute ones."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        paths: PackedStrings,
        exif: bool = True,
        cache: PixelCache | None = None,
    ) -> None:
        self.paths = paths
        folder = str(Path(root).expanduser().absolute())
        super().__init__(LocalFiles(folder, paths), folder, exif, cache)


def cache_for(root: str | os.PathLike[str], budget: str | int | None) -> PixelCache | None:
    """Datasets over one folder with one budget share a cache, however they spell the folder."""
    return open_cache(budget, scope=os.path.realpath(os.path.expanduser(root)))
