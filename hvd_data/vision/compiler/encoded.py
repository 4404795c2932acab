"""A path or bytes that a compiled transform is given, as an input of the core."""

import contextlib
import io
import os
from functools import cached_property
from typing import Any

import numpy as np

from hvd_data.native.inputs import FIRST, InFiles, InMemory, Inputs, Located
from hvd_data.storage.source import open_file
from hvd_data.vision.compiler.calls import Unread
from hvd_data.vision.compiler.companions import CallArguments
from hvd_data.vision.decoding.as_pillow import pillows_pixel_limit, read_as_pillow
from hvd_data.vision.decoding.pictures import identify, orientation_of, stored_size

ENCODED = (str, os.PathLike, bytes, bytearray, memoryview)


class _Lasting(Inputs):
    """Its struct points into arrays that are refilled. Making one costs a tenth of a sample."""

    @cached_property
    def _lowered(self) -> tuple[Any, list[Any]]:
        kept: list[Any] = []
        return super().for_core(kept), kept

    def for_core(self, kept: list[Any]) -> Any:
        kept.append(self)
        return self._lowered[0]


class _Name:
    """One name of up to `room` bytes."""

    def __init__(self, room: int) -> None:
        self._buffer = bytearray(room)
        self.data, self.offsets = np.frombuffer(self._buffer, np.uint8), np.zeros(2, np.int64)

    def hold(self, name: bytes) -> None:
        self._buffer[: len(name)], self.offsets[1] = name, len(name)


class Opener:
    """One thread's. A path's `Unread` lasts until the next call."""

    def __init__(self, exif: bool) -> None:
        self._exif, self._name = exif, _Name(0)
        self._in_file: Inputs | None = None

    def unread(self, encoded: Any) -> Unread:
        is_path = isinstance(encoded, str | os.PathLike)
        name = os.fsdecode(encoded) if is_path else f"the input of {len(encoded):,} bytes"
        loaded: list[Any] = []  # functools.cache is slow to set up for each sample

        def load() -> list[Any]:
            if not loaded:
                with open_file(name) if is_path else io.BytesIO(encoded) as file:
                    loaded.append(read_as_pillow(file, name, self._exif))
            return loaded

        inputs = self._file(os.fsencode(name)) if is_path else self._new(InMemory.of([encoded]))
        return Unread([inputs], load)

    def _file(self, name: bytes) -> Inputs:
        fits = len(name) <= len(self._name.data)
        if not (fits and self._in_file and self._in_file.max_pixels == pillows_pixel_limit()):
            self._name = _Name(2 * len(name))
            self._in_file = self._new(InFiles(b"", self._name, FIRST), _Lasting)
        self._name.hold(name)
        return self._in_file

    def _new(self, located: Located, kind: type[Inputs] = Inputs) -> Inputs:
        return kind(located, "apply" if self._exif else "ignore", pillows_pixel_limit())


def check_upright(encoded: Any, companions: tuple[Any, ...]) -> None:
    """Refuse masks or boxes of a picture as it is stored, if EXIF turns it on its side."""
    is_path = isinstance(encoded, str | os.PathLike)
    with contextlib.suppress(OSError):  # reading will report it
        with open_file(os.fsdecode(encoded)) if is_path else io.BytesIO(encoded) as file:
            image = identify(file)
            (width, height), is_on_its_side = stored_size(image), orientation_of(image) >= 5
        call = CallArguments.of((image, *companions))
        if is_on_its_side and call is not None and not call.fits((width, height)):
            raise ValueError(
                f"exif=True turns {encoded if is_path else 'the picture'} to {height} x {width}, "
                "which its mask or boxes do not fit. If they were drawn on the picture as it is "
                "stored, leave exif out; ImageList turns masks with their pictures."
            )
