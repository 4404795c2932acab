"""A Pillow image whose pixels are made when something asks for them.

Pillow reaches an image's memory through the property `im`. There the picture *settles*: the core
renders it, and it takes Pillow's own class back. So any call that is not noted here is right.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from PIL import Image
from torchvision.transforms.functional import to_tensor

from hvd_data.native.program import PILLOW
from hvd_data.vision.compiler.deferred import edits
from hvd_data.vision.compiler.deferred.pixels import CHANNELS, Edit, Pixels
from hvd_data.vision.compiler.stand_ins import set_class, stand_in_for
from hvd_data.vision.compiler.tally import note_native

# Before Pillow 11, `im` was a plain attribute.
IS_POSSIBLE = isinstance(vars(Image.Image).get("im"), property)
_TO_TENSOR = to_tensor.__code__

Pictures = list["weakref.ref[Deferred]"]


class _ThisThread(threading.local):
    pictures: Pictures | None = None


_OWN = _ThisThread()


@contextmanager
def deferring() -> Iterator[None]:
    """Pictures may be deferred within. Those that are still in use at the end are settled."""
    if _OWN.pictures is not None or not IS_POSSIBLE:
        yield
        return
    pictures = _OWN.pictures = []
    try:
        yield
    finally:
        _OWN.pictures = None
        for reference in pictures:
            if isinstance(picture := reference(), Deferred):
                picture._settle()


def _noted(describe: Callable[..., Edit | None]) -> Callable[..., Any]:
    """A method that notes its call if `describe` can, and otherwise leaves it to Pillow."""
    name = describe.__name__
    label = () if name in ("convert", "copy") else (f"Pillow's {name}",)

    @functools.wraps(getattr(Image.Image, name))
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        edit = None
        if _OWN.pictures is not None and self.mode in CHANNELS and "transparency" not in self.info:
            with suppress(TypeError):  # it has further arguments
                edit = describe(self, *arguments, **keywords)
        if edit and (pixels := pixels_of(self)) and pixels.is_worth_noting(edit):
            note_native(label)
            return _picture_of(pixels.edited(edit), self.info)
        return getattr(self.__class__, name)(self, *arguments, **keywords)

    return method


class Deferred:
    """The methods that come before those of a Pillow class. See `defer`."""

    _pixels: Pixels | None = None  # None in a file that is not loaded yet
    _access: "weakref.ref[_PixelAccess] | None" = None

    convert = _noted(edits.convert)
    copy = _noted(edits.copy)
    crop = _noted(edits.crop)
    filter = _noted(edits.filter)
    resize = _noted(edits.resize)
    transform = _noted(edits.transform)
    transpose = _noted(edits.transpose)
    _point = _noted(edits.point)

    def point(self: Any, lut: Any, mode: str | None = None) -> Any:
        if mode is not None or isinstance(lut, Image.ImagePointHandler) or not pixels_of(self):
            return self.__class__.point(self, lut, mode)
        if callable(lut):
            lut = [lut(value) for value in range(256)] * CHANNELS[self.mode]
        return Deferred._point(self, lut)

    def load(self: Any) -> Any:
        if pixels_of(self) is None:
            return self.load()  # it has settled
        access = (self._access and self._access()) or _PixelAccess(self)
        self._access = weakref.ref(access)
        return access

    @property
    def __array_interface__(self: Any) -> Any:
        if (pixels := pixels_of(self)) is None:
            return self.__array_interface__
        # `to_tensor` goes on to separate the channels, which costs nothing if they come apart.
        # Other code may count on the usual order in memory.
        is_for_tensor = sys._getframe(1).f_code is _TO_TENSOR
        array = pixels.array(channels_last=not is_for_tensor)
        array = array[..., 0] if pixels.mode == "L" else array
        memory = array.ravel("K").data.toreadonly()
        return {**array.__array_interface__, "data": memory}

    def close(self: Any) -> None:
        if not (self._access and self._access()):
            self._pixels = None  # nothing can ask for them any more
        self._settle()
        self.close()

    @property
    def im(self: Any) -> Any:
        Deferred._settle(self)
        return self.im

    @im.setter
    def im(self: Any, memory: Any) -> None:
        Deferred._settle(self)
        self.im = memory

    @property
    def __class__(self) -> type[Any]:
        return type(self).__bases__[-1]

    @__class__.setter
    def __class__(self, kind: type[Any]) -> None:
        Deferred._settle(self)
        set_class(self, kind)

    def __reduce_ex__(self, protocol: Any) -> Any:
        Deferred._settle(self)
        return self.__reduce_ex__(protocol)

    def _read(self) -> None:
        """A file's chance to set `_pixels`."""

    def _settle(self: Any) -> None:
        """Two threads may do this at once, so the pixels are in place before the class is."""
        own, base = vars(self), self.__class__
        if (pixels := own.get("_pixels")) is not None:
            memory = pixels.image().im
            if own.pop("_pixels", None) is not None:
                base.im.fset(self, memory)
        set_class(self, base)
        own.pop("_pixels", None)
        if (reference := own.pop("_access", None)) and (access := reference()):
            access.real = self.load()


class _PixelAccess:
    """What `load()` returns. Most callers never look at it."""

    def __init__(self, picture: Deferred) -> None:
        self._picture = picture

    def __getattr__(self, name: str) -> Any:
        if name != "real":
            return getattr(self.real, name)
        Deferred._settle(self._picture)
        return vars(self)["real"]

    def __getitem__(self, place: Any) -> Any:
        return self.real[place]

    def __setitem__(self, place: Any, colour: Any) -> None:
        self.real[place] = colour


_DEFERRED_IMAGE = stand_in_for(Image.Image, Deferred)


def defer(image: Image.Image, stand_in: type[Any]) -> None:
    """Give `image` that class, until it settles. Nothing happens outside `deferring`."""
    if _OWN.pictures is not None:
        _OWN.pictures.append(weakref.ref(image))  # type: ignore[arg-type]
        set_class(image, stand_in)


def pixels_of(image: Any) -> Pixels | None:
    """Those of a deferred picture, which this loads. With None, it is a plain image afterwards."""
    if not isinstance(image, Deferred):
        return None
    picture: Any = image
    if picture._pixels is None:
        picture._read()
    pixels: Pixels | None = vars(picture).get("_pixels")
    # Pillow's `putpalette` changes the mode without a look at the memory.
    if pixels and (picture.mode, picture.size, picture.palette) == (pixels.mode, pixels.size, None):
        return pixels
    Deferred._settle(picture)
    return None


def picture_of(planes: torch.Tensor, info: dict[Any, Any]) -> Image.Image:
    """The core's result as a Pillow image. While pictures are deferred, it is not copied."""
    if _OWN.pictures is not None:
        return _picture_of(Pixels.of(planes), info)
    image: Image.Image = PILLOW.of(planes)
    image.info = info.copy()
    return image


def _picture_of(pixels: Pixels, info: dict[Any, Any]) -> Image.Image:
    picture: Any = Image.Image()
    picture._mode, picture._size, picture._pixels = pixels.mode, pixels.size, pixels
    picture.info = {key: one.copy() if type(one) is list else one for key, one in info.items()}
    defer(picture, _DEFERRED_IMAGE)
    image: Image.Image = picture
    return image
