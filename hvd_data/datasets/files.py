"""A dataset's encoded images, and the one way to their pixels."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from hvd_data.arguments import whole_number
from hvd_data.datasets.roots import Found, Root
from hvd_data.native.inputs import Inputs, Turning
from hvd_data.order.keys import Indices
from hvd_data.storage.addresses import Address, absolute, scheme_of
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.source import LocalFiles, PartSource, Source
from hvd_data.vision.decoding.cache import PixelCache, open_cache
from hvd_data.vision.decoding.pictures import MAX_PIXELS, decode_image
from hvd_data.vision.decoding.pillow_guards import croppable


class EncodedImages:
    """The `Images` of any source. `root` says where it is, for people."""

    def __init__(
        self,
        source: Source,
        root: str,
        exif: bool = True,
        cache: PixelCache | None = None,
        reduce_to: int | None = None,
    ) -> None:
        self.source, self.root = source, root
        self.exif = exif
        self.cache = cache
        self.reduce_to = checked_reduce_to(reduce_to)
        self.part = source.part if isinstance(source, PartSource) else None
        if self.part is not None and cache is not None:
            self.part.is_cached = partial(cache.has, turning=self.turning, reduce_to=self.reduce_to)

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
            return decode_image(file, self.path(index), self.exif, self.reduce_to)

    def load(self, index: int) -> Image.Image:
        """The image, through the cache where there is one."""
        if self.cache is None:
            return self.decode(index)
        version = partial(self.source.version, index)
        image = self.cache.load(version, self.turning, lambda: self.decode(index), self.reduce_to)
        return croppable(image)

    def fetch(self, indices: Indices) -> Inputs:
        located: Any = self.source.fetch(indices)
        memory = None if self.cache is None else self.cache.memory
        return Inputs(located, self.turning, MAX_PIXELS, cache=memory, reduce_to=self.reduce_to)


class ImageFiles(EncodedImages):
    """`paths` are relative to `root`, except where a label file gave absolute ones."""

    def __init__(
        self,
        root: Address | Root,
        paths: PackedStrings | Found,
        exif: bool = True,
        cache: PixelCache | None = None,
        reduce_to: int | None = None,
    ) -> None:
        found = paths if isinstance(paths, Found) else Found(paths)
        self.paths = found.paths
        if isinstance(root, Root):
            source, name = PartSource(root.part(found), found.paths), absolute(root.name)
        else:
            name = str(Path(root).expanduser().absolute())
            source = LocalFiles(name, found.paths)
        super().__init__(source, name, exif, cache, reduce_to)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "source" in state:
            self.__dict__.update(state)
        else:  # pickled by version 0.1
            ImageFiles.__init__(self, **state)


def checked_reduce_to(reduce_to: int | None) -> int | None:
    # No side is longer than that, and the core's integers hold it.
    return None if reduce_to is None else min(whole_number("reduce_to", reduce_to, 1), MAX_PIXELS)


def cache_for(root: Address, budget: str | int | None) -> PixelCache | None:
    """Datasets over one place with one budget share a cache, however they spell the place."""
    name = os.fspath(root)
    return open_cache(
        budget, name if scheme_of(name) else os.path.realpath(os.path.expanduser(name))
    )
