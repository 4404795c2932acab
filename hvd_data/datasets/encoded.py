"""A dataset's encoded images, and the one way to their pixels."""

import os
from functools import cached_property, partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from PIL import Image

from hvd_data.datasets.options import Options
from hvd_data.datasets.pickling import Plain
from hvd_data.datasets.roots import Found, Root
from hvd_data.datasets.sources import ListedFiles, plain_source, restored_source
from hvd_data.native.inputs import Inputs, Turning
from hvd_data.order.keys import Indices
from hvd_data.storage.addresses import Address, absolute, normalised, scheme_of
from hvd_data.storage.packed import PackedStrings
from hvd_data.storage.parts import Part
from hvd_data.storage.source import PartSource, Source, Version
from hvd_data.vision.decoding.cache import PixelCache, open_cache
from hvd_data.vision.decoding.pictures import MAX_PIXELS, decode_image, decode_oriented
from hvd_data.vision.decoding.pillow_guards import croppable

Kind = TypeVar("Kind", bound="EncodedImages")

_open_caches: "WeakValueDictionary[tuple[str, str], PixelCache]" = WeakValueDictionary()


class EncodedImages:
    """The `Images` of any source. `root` says where it is, for people."""

    COLUMN = "images"  # in messages

    def __init__(self, source: Source, root: str, options: Options) -> None:
        self.source, self.root, self.options = source, root, options
        self.exif, self.reduce_to = options.exif, options.reduce_to
        self.cache = _cache_for(root, options)

    def __len__(self) -> int:
        return len(self.source)

    def __deepcopy__(self: Kind, memo: object) -> Kind:
        return self  # nothing in it is the user's to change

    def plain(self) -> Plain:
        return {"name": self.root, "options": vars(self.options), **plain_source(self.source)}

    @classmethod
    def restored(cls: type[Kind], state: Plain) -> Kind:
        options = Options(**state["options"])
        return cls(restored_source(state, cls.COLUMN, options), state["name"], options)

    @cached_property
    def part(self) -> Part | None:
        if not isinstance(self.source, PartSource):
            return None
        part = self.source.part
        if self.cache is not None:
            part.is_cached = partial(self.cache.has, turning=self.turning, reduce_to=self.reduce_to)
        return part

    @property
    def paths(self) -> PackedStrings:
        """From the root, if the images are files."""
        assert isinstance(self.source, ListedFiles)
        return self.source.paths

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
            return decode_image(file, self.path(index), **self.options.decoding)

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
        return Inputs(
            located,
            self.turning,
            MAX_PIXELS,
            cache=memory,
            reduce_to=self.reduce_to,
            alpha="refuse" if self.options.background else "unless_flat",
        )


class PartneredImages(EncodedImages):
    """Each has a partner that must turn with it. So the core leaves those with EXIF to Python."""

    @property
    def turning(self) -> Turning:
        return "refuse" if self.exif else "ignore"

    def load(self, index: int) -> Image.Image:
        return self.load_oriented(index)[0]

    def load_oriented(self, index: int) -> tuple[Image.Image, int]:
        """The upright image, and the orientation that turned it."""
        orientation = 1

        def decode() -> Image.Image:
            nonlocal orientation
            with self.source.open(index) as file:
                image, orientation = decode_oriented(
                    file, self.path(index), **self.options.decoding
                )
            return image

        def version() -> Version | None:
            """None keeps a turned image out of the cache, where the core would find it."""
            return self.source.version(index) if orientation == 1 else None

        if self.cache is None:
            return decode(), orientation
        return croppable(
            self.cache.load(version, self.turning, decode, self.reduce_to)
        ), orientation


def image_files(
    root: Address | Root,
    place: Root,
    paths: PackedStrings | Found,
    options: Options,
    kind: type[EncodedImages] = EncodedImages,
) -> EncodedImages:
    """Images under `place`, which was opened at `root`."""
    found = paths if isinstance(paths, Found) else Found(paths)
    address = absolute(root.name if isinstance(root, Root) else normalised(root))
    source = ListedFiles(address, found.paths, options, place.part(found))
    return kind(source, absolute(place.name), options)


def _cache_for(root: str, options: Options) -> PixelCache | None:
    """Datasets over one place with one budget share a cache, however they spell the place."""
    if (budget := options.cache) is None:
        return None
    scope = root if scheme_of(root) else os.path.realpath(root)
    if options.background or options.bits:  # an entry's own key does not have these
        scope += f" {options.background} {options.bits}"
    cache = _open_caches.get((scope, repr(budget))) or open_cache(budget, scope)
    assert cache is not None
    _open_caches[scope, repr(budget)] = cache
    return cache
