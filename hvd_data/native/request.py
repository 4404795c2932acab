"""Asking the core for samples, with everything that its pointers lead to kept alive."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from hvd_data.images.cache import PixelCache
from hvd_data.native import core
from hvd_data.native.core import CFileList, CGivenPixels, COutput, CRequest, CShape, Status
from hvd_data.native.memory import BatchMemory
from hvd_data.native.program import Program, Shape
from hvd_data.order.keys import Indices
from hvd_data.storage.packed import PackedStrings

Given = ctypes.Array[CGivenPixels]


@dataclass(frozen=True, eq=False)
class FileList:
    """Slot `s` is the file `root + paths[indices[s]]`."""

    root: bytes
    paths: PackedStrings
    indices: Indices
    exif: bool
    max_pixels: int
    cache: PixelCache | None

    def same_as(self, other: "FileList") -> bool:
        def plain(files: FileList) -> tuple[Any, ...]:
            return files.root, files.exif, files.max_pixels, files.indices.tolist()

        same_paths = self.paths is other.paths or self.paths.digest() == other.paths.digest()
        return same_paths and plain(self) == plain(other)

    def for_core(self) -> CFileList:
        arrays: list[NDArray[Any]] = [self.paths.data, self.paths.offsets, self.indices]
        files = CFileList(self.root, *map(_address, arrays), self.exif, self.max_pixels)
        if self.cache is not None:
            memory = self.cache.memory
            files.cache = _address(np.frombuffer(memory.view, np.uint8))
            files.cache_size, files.cache_descriptor = memory.size, memory.descriptor
        return files


class Request:
    """One slot for each seed. `outputs`, if any, are (slots, 3, h, w) and contiguous."""

    def __init__(
        self,
        program: Program,
        files: Sequence[FileList],
        seeds: NDArray[np.uint32],
        outputs: Sequence[torch.Tensor] = (),
        first_draw: int = 0,
    ) -> None:
        self.program, self.files, self.seeds, self.outputs = program, files, seeds, outputs
        self.draws = np.zeros(len(seeds), np.int64)
        self._stamps = np.zeros(len(seeds), np.uint64)
        places = [
            COutput(output.data_ptr(), output.nbytes // len(seeds), CShape(*output.shape[2:]))
            for output in outputs
        ]
        self._for_core = CRequest(
            ops=program.c_ops,
            op_count=len(program.ops),
            files=tuple(one.for_core() for one in files),
            source_count=program.sources,
            seeds=_address(seeds),
            stamps=_address(self._stamps),
            draws=_address(self.draws),
            first_draw=first_draw,
            count=len(seeds),
            outputs=(COutput * len(places))(*places),
            output_count=len(places),
        )
        self.address = ctypes.addressof(self._for_core)

    def is_fresh(self) -> bool:
        """Whether no file has changed since it was read."""
        return bool(core.library().hvd_is_fresh(self.address))


@dataclass(frozen=True)
class Rendering:
    """One sample's outputs, each (3, h, w), and the shape of the image that they came from."""

    outputs: list[torch.Tensor]
    source: Shape
    in_batch: bool  # whether the outputs are a slot of the request's

    @property
    def shapes(self) -> list[Shape]:
        return [(output.shape[1], output.shape[2]) for output in self.outputs]


def given_pixels(images: Sequence[Image.Image]) -> Given:
    """A sample's images, as Pillow decoded them."""
    if any(image.mode != "RGB" for image in images):
        raise ValueError("the core takes RGB images only")
    pixels = [CGivenPixels(image.tobytes(), CShape(image.height, image.width)) for image in images]
    return (CGivenPixels * len(pixels))(*pixels)


class Renderer:
    """The core's working memory for one thread."""

    def __init__(self, memory: BatchMemory | None = None) -> None:
        """`memory` is for outputs that go into no batch."""
        self._allocate = _plain_tensor if memory is None else memory.tensor
        self._core = core.library()
        self.address = core.owned_by(
            self, self._core.hvd_renderer_new(), self._core.hvd_renderer_free
        )

    def render(self, request: Request, slot: int, given: Given | None = None) -> Rendering | Status:
        """A slot, from its files or from `given`, into the request's outputs if it fits."""
        forms = request.program.forms
        assert len(request.files if given is None else given) == request.program.sources
        found = (CShape * (1 + len(forms)))()
        status = self._core.hvd_prepare(self.address, request.address, slot, given, found)
        if status != Status.DONE:
            return Status(status)

        source, *shapes = [(shape.height, shape.width) for shape in found]
        in_batch = shapes == [output.shape[2:] for output in request.outputs]
        if in_batch:
            outputs = [output[slot] for output in request.outputs]
        else:
            outputs = [
                self._allocate((3, *shape), form.dtype)
                for shape, form in zip(shapes, forms, strict=True)
            ]
        places = (ctypes.c_void_p * len(outputs))(*[output.data_ptr() for output in outputs])
        status = self._core.hvd_render(self.address, places)
        return Rendering(outputs, source, in_batch) if status == Status.DONE else Status(status)


def _plain_tensor(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu")


def _address(array: NDArray[Any]) -> int:
    assert array.flags.c_contiguous
    return array.ctypes.data
