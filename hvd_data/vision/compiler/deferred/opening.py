"""Making `Image.open` give deferred pictures, through Pillow's registry of formats."""

import functools
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image, JpegImagePlugin, PngImagePlugin

from hvd_data.native import core
from hvd_data.native.inputs import encoded
from hvd_data.native.seek_tables import seek_table_memory
from hvd_data.vision.compiler.calls import Unread
from hvd_data.vision.compiler.deferred.picture import Deferred, defer, deferring
from hvd_data.vision.compiler.deferred.pixels import CHANNELS, Pixels, is_small, planes_of
from hvd_data.vision.compiler.stand_ins import changed, stand_in_for
from hvd_data.vision.compiler.tally import note_native
from hvd_data.vision.decoding.as_pillow import pillows_pixel_limit

_MOST_BYTES_A_PIXEL = 16  # a longer file holds more than this picture
_BYTES_THAT_REPAY_A_CALL = 20_000  # of a file, which the core decodes faster than Pillow does


class _ThisThread(threading.local):
    def __init__(self) -> None:
        # By format and mode, the batch's latest deferred file, which tells what the next will be
        # wanted for. Each batch starts anew, so its pixels do not depend on which worker reads it.
        self.latest: dict[tuple[str, str], Pixels] = {}


_OWN = _ThisThread()


@contextmanager
def opening_deferred() -> Iterator[None]:
    """For this thread alone. Others get Pillow's own images meanwhile."""
    with changed({"Image.open": _register}), deferring():
        try:
            yield
        finally:
            _OWN.latest.clear()


class _DeferredFile(Deferred):
    tile: list[Any]

    def _read(self: Any) -> None:
        """What `load` does, but for the decoding. Pillow gets any file that may be damaged.

        A script may catch the errors of `load` or `convert`, so they cannot wait. A file that the
        core has not yet gone through on this host is therefore decoded here and now.
        """
        is_as_opened = len(self.tile) == 1 and not self.decoderconfig and self.mode in CHANNELS
        if not is_as_opened or (content := _content(self)) is None:
            return
        if self.format == "PNG" and not _ends_with_its_pixels(content, self.tile[0][2]):
            return
        last = _OWN.latest.get(kind := (self.format, self.mode))
        is_progressive = "progressive" in self.info  # then decoding is no quicker than Pillow's
        copies = last.uses if last and last.was_only_copied else 0
        if copies and (is_progressive or len(content) < _BYTES_THAT_REPAY_A_CALL):
            return
        # A file that is used more than once is best decoded once, whole.
        is_kept = not copies and (last.uses > 1 if last else is_progressive)
        if (pixels := _pixels_in(content, self, is_kept)) is None:
            return
        note_native(["decoding"])
        if self.format == "PNG":
            self._text, self.png = self.png.im_text, None
        if self._exclusive_fp:
            self.fp.close()
        self._pixels, self.tile, self.fp, self.map, self.readonly = pixels, [], None, None, 0
        if copies > 1:  # Pillow cuts out patches in less time than calls of the core take
            self._settle()
        else:
            _OWN.latest[kind] = pixels


def _pixels_in(content: bytes, image: Any, is_kept: bool) -> Pixels | None:
    inputs = encoded(content, pillows_pixel_limit())
    unread = Unread([inputs], functools.partial(_in_pillow, image.__class__, content))
    seek_table_memory()
    if not is_kept and core.library().hvd_is_known_sound(content, len(content)):
        return Pixels(image.size, image.mode, unread)
    if (planes := planes_of(unread, image.mode)) is None:
        return None
    core.library().hvd_note_as_sound(content, len(content))
    return Pixels.of(planes)


def _content(image: Any) -> bytes | None:
    try:
        image.fp.seek(0, io.SEEK_END)
        length = image.fp.tell()
        if length > _MOST_BYTES_A_PIXEL * image.width * image.height + (1 << 20):
            return None
        image.fp.seek(0)
        content = image.fp.read(length)
    except Exception:  # it is closed, say; Pillow will tell in its own way
        return None
    return content if type(content) is bytes else None


def _ends_with_its_pixels(png: bytes, pixels_start: int) -> bool:
    """Loading adds any later chunks to a picture's `info`."""
    place = pixels_start - 8
    while png[place + 4 : place + 8] == b"IDAT":
        place += 12 + int.from_bytes(png[place : place + 4], "big")
    return png[place + 4 : place + 8] == b"IEND"


def _in_pillow(kind: type[Any], content: bytes) -> list[Any]:
    return [kind(io.BytesIO(content)).copy()]


_STAND_INS = {
    kind: stand_in_for(kind, _DeferredFile)
    for kind in (JpegImagePlugin.JpegImageFile, PngImagePlugin.PngImageFile)
}


class _Opener:
    """Opens a file with the format's usual `factory`, whoever registered that."""

    def __init__(self, factory: Callable[..., Any]) -> None:
        self.factory = factory

    def __call__(self, *arguments: Any) -> Any:
        image = self.factory(*arguments)
        is_worth_it = (
            not is_small(image.size) and image.width * image.height <= pillows_pixel_limit()
        )
        if is_worth_it and type(image) in _STAND_INS and image.mode in CHANNELS:
            defer(image, _STAND_INS[type(image)])
        return image


def _register(is_wanted: bool) -> None:
    for kind in _STAND_INS:
        name = str(kind.format)
        factory, accept = Image.OPEN.get(name, (None, None))
        if is_wanted and factory is not None:
            Image.register_open(name, _Opener(factory), accept)
        elif isinstance(factory, _Opener):
            Image.register_open(name, factory.factory, accept)
