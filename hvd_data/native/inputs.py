"""Where the core finds one image for each slot of a request. Needs no torch."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hvd_data.native import core
from hvd_data.native.ops import FixedOp

Integers = NDArray[np.int64]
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
    edits: Sequence[FixedOp] = ()  # made before a program's own

    def for_core(self, kept: list[Any]) -> Any:
        """The C struct. What it points to goes into `kept`."""

        def address(array: NDArray[Any] | None, dtype: Any = np.int64) -> int | None:
            if array is None:
                return None
            kept.append(dense := np.ascontiguousarray(array, dtype))
            return dense.ctypes.data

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
        if self.edits:
            kept.append(
                ops := (declared.types["Op"] * len(self.edits))(*[e.op for e in self.edits])
            )
            inputs.edits = ctypes.addressof(ops), len(ops)
        if self.cache is not None:
            inputs.cache = address(np.frombuffer(self.cache.view, np.uint8), np.uint8)
            inputs.cache_size, inputs.cache_descriptor = self.cache.size, self.cache.descriptor
        return inputs


def decoded(image: Any) -> Inputs:
    """One Pillow image, RGB or L; one (1 or 3, h, w) tensor of bytes; or one mask below 65,536."""
    if isinstance(image, Image.Image):
        # Pillow keeps four bytes for an RGB pixel, so this is a plain copy.
        raw = image.tobytes("raw", {"RGB": "RGBX", "L": "L"}[image.mode])
        pixels = np.frombuffer(raw, np.uint8).reshape(1, image.height, image.width, -1)
        return Inputs(Decoded(pixels, FIRST))
    array = image.numpy()
    if array.ndim == 2 and array.dtype != np.uint8:
        array = np.stack([array, array >> 8, array >> 16]).astype(np.uint8)
    elif array.ndim == 2:
        array = array[None]
    if (interleaved := array.transpose(1, 2, 0)).flags.c_contiguous:
        return Inputs(Decoded(interleaved[None], FIRST))
    return Inputs(Decoded(np.ascontiguousarray(array)[None], FIRST, planar=True))
