"""Keeping Pillow's two global settings and our decoding out of each other's way."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image, ImageFile


class _LenientElsewhere:
    """Stands in for a true `LOAD_TRUNCATED_IMAGES`: false only in threads that decode for us."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.strict_threads: set[int] = set()

    def __bool__(self) -> bool:
        return threading.get_ident() not in self.strict_threads


_STAND_IN = _LenientElsewhere()
_SETTINGS: dict[str, Any] = vars(ImageFile)
_LENIENT = "LOAD_TRUNCATED_IMAGES"


@contextmanager
def truncation_refused() -> Iterator[None]:
    """Make damaged files errors in this thread, whatever the script asked of Pillow."""
    if not _SETTINGS[_LENIENT]:
        yield
        return
    with _STAND_IN.lock:
        _STAND_IN.strict_threads.add(threading.get_ident())
        _SETTINGS[_LENIENT] = _STAND_IN
    try:
        yield
    finally:
        with _STAND_IN.lock:
            _STAND_IN.strict_threads.discard(threading.get_ident())
            if not _STAND_IN.strict_threads and _SETTINGS[_LENIENT] is _STAND_IN:
                _SETTINGS[_LENIENT] = True


def exceeds_pillows_limit(image: Image.Image) -> bool:
    limit = Image.MAX_IMAGE_PIXELS
    return limit is not None and image.width * image.height > limit


class _LargeImage(Image.Image):
    """Pillow's `crop` applies the pixel limit again, even to an image that is in memory."""

    def crop(self, box: tuple[float, float, float, float] | None = None) -> Image.Image:
        left, top, right, bottom = map(round, box or (0, 0, *self.size))
        if self.mode != "RGB":
            return super().crop(box)
        region = Image.new("RGB", (right - left, bottom - top))
        region.paste(self, (-left, -top))
        return croppable(region)

    def _new(self, im: Any) -> Image.Image:
        return croppable(super()._new(im))


def croppable(image: Image.Image) -> Image.Image:
    """`image`, which transforms can then crop whatever its size."""
    if exceeds_pillows_limit(image):
        image.__class__ = _LargeImage
    return image
