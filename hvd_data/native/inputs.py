"""Where the core finds one image for each slot of a request. Needs no torch."""

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.native import core

Integers = NDArray[np.int64]
_TWO_NUMBERS = ctypes.c_int64 * 2
Turning = Literal["ignore", "apply", "refuse"]


class Names(Protocol):
    data: NDArray[np.uint8]
    offsets: Integers


class CacheMemory(Protocol):
    view: Any
    size: int
    descriptor: int


@dataclass(frozen=True, eq=False)
class InFiles:
    """Slot `s` is the file `root + names[files[s]]`, or `sizes[s]` bytes of it from `starts[s]`.

    The core's threads open and read these themselves. It trusts `files` to be in range.
    """

    root: bytes  # with its slash; it does not apply to an absolute name
    names: Names
    files: Integers
    starts: Integers | None = None
    sizes: Integers | None = None


@dataclass(frozen=True, eq=False)
class InMemory:
    """Slot `s` is `sizes[s]` bytes at `addresses[s]`, which stay valid while `owner` lives.

    A size of 0 leaves the slot to Python. `versions`, (n, 5), differ between any two different
    images, in every process; without them nothing is cached, or kept from work done early.
    """

    owner: Any
    addresses: Integers
    sizes: Integers
    versions: NDArray[np.uint64] | None = None

    @classmethod
    def of(cls, buffers: Sequence[Any], versions: NDArray[np.uint64] | None = None) -> "InMemory":
        arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
        addresses = np.array([array.ctypes.data for array in arrays], np.int64)
        return cls(arrays, addresses, np.array([len(one) for one in arrays], np.int64), versions)


@dataclass(frozen=True, eq=False)
class Decoded:
    """Slot `s` is `pictures[rows[s]]`: dense, and (h, w, 1, 3 or 4) or if `planar` (3, h, w)."""

    pictures: NDArray[np.uint8]
    rows: Integers
    planar: bool = False


Located = InFiles | InMemory | Decoded
FIRST: Integers = np.zeros(1, np.int64)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Located images, and how to decode them."""

    located: Located
    turning: Turning = "ignore"
    max_pixels: int = 0
    is_mask: bool = False
    cache: CacheMemory | None = None
    reduce_to: int | None = None
    alpha: Literal["drop", "unless_flat", "refuse"] = "drop"
    palette: int | None = None  # the CRC of the PLTE chunk that a mask must have; 0 for none

    def for_core(self, kept: list[Any]) -> Any:
        """The C struct. What it points to goes into `kept`."""
        address = functools.partial(_address, kept)
        kept.append(self)
        declared = core.declarations()
        located = self.located
        inputs = declared.types["Inputs"](
            turning=declared.enums["Turning"][self.turning],
            max_pixels=self.max_pixels,
            is_mask=self.is_mask,
            alpha=declared.enums["Alpha"][self.alpha],
            palette=-1 if self.palette is None else self.palette,
            reduce_to=self.reduce_to or 0,
        )
        if isinstance(located, InFiles):
            inputs.root = address(np.frombuffer(located.root + b"\0", np.uint8), np.uint8)
            inputs.names = address(located.names.data, np.uint8)
            inputs.name_bounds, inputs.files = (
                address(located.names.offsets),
                address(located.files),
            )
            inputs.starts, inputs.sizes = address(located.starts), address(located.sizes)
        elif isinstance(located, InMemory):
            inputs.starts, inputs.sizes = address(located.addresses), address(located.sizes)
            inputs.versions = address(located.versions, np.uint64)
        else:
            pictures = located.pictures
            assert pictures[0].flags.c_contiguous
            first, second, third = pictures.shape[1:]
            inputs.starts = address(pictures.ctypes.data + located.rows * pictures.strides[0])
            inputs.planar = located.planar
            inputs.channels = first if located.planar else third
            inputs.shape = (second, third) if located.planar else (first, second)
        if self.cache is not None:
            inputs.cache = address(np.frombuffer(self.cache.view, np.uint8), np.uint8)
            inputs.cache_size, inputs.cache_descriptor = self.cache.size, self.cache.descriptor
        return inputs


def _address(kept: list[Any], array: NDArray[Any] | None, dtype: Any = np.int64) -> int | None:
    if array is None:
        return None
    kept.append(dense := np.ascontiguousarray(array, dtype))
    return dense.ctypes.data


class OneImage:
    """The `Inputs` of one image in `owner`'s memory. It is cheap enough to make for each sample."""

    def __init__(self, owner: Any, address: int, size: int = 0, **fields: Any) -> None:
        self._owner, self._place = owner, _TWO_NUMBERS(address, size)
        start = ctypes.addressof(self._place)
        self._struct = core.declarations().types["Inputs"](starts=start, sizes=start + 8, **fields)

    def for_core(self, kept: list[Any]) -> Any:
        kept.append(self)
        return self._struct


AnyInputs = Inputs | OneImage


def encoded(content: bytes, max_pixels: int) -> OneImage:
    """A file, whose orientation is ignored."""
    address = ctypes.c_void_p.from_buffer(ctypes.c_char_p(content)).value
    return OneImage(content, address or 0, len(content), max_pixels=max_pixels)


def decoded(image: Any) -> OneImage:
    """One Pillow image, RGB or L; one (1 or 3, h, w) tensor of bytes; or one mask below 65,536."""
    if isinstance(image, Image.Image):
        # Pillow keeps four bytes for an RGB pixel, so this is a plain copy.
        layout = {"RGB": "RGBX", "L": "L"}[image.mode]
        raw = np.frombuffer(image.tobytes("raw", layout), np.uint8)
        return OneImage(raw, raw.ctypes.data, channels=len(layout), shape=image.size[::-1])
    if image.ndim == 2 and image.itemsize > 1:
        image = (image >> image.new_tensor([0, 8, 16])[:, None, None]).byte()
    elif image.ndim == 2:
        image = image[None]
    channels, height, width = image.shape
    is_planar = image.stride() != (1, width * channels, channels)
    image = image.contiguous() if is_planar else image
    return OneImage(
        image, image.data_ptr(), channels=channels, planar=is_planar, shape=(height, width)
    )
