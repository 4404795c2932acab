"""Sending a worker's batch to the loop, with all its tensors in one block that is used again.

torch would make a new shared file for each tensor, and pass a descriptor for each. For pictures of
different sizes with their boxes, that takes longer than making them did.
"""

import functools
import io
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from hvd_data.native.memory import BatchMemory

_SMALLEST = 1 << 16  # bytes; a smaller tensor goes inside the pickle
_ALIGNMENT = 64


class Shipment:
    """It arrives as `value`. Its tensors keep their values, classes and memory formats."""

    def __init__(self, value: Any, memory: BatchMemory) -> None:
        packer = _Packer(stream := io.BytesIO())
        packer.dump(value)
        self._pickled, self._places = stream.getvalue(), [place for place, _ in packer.large]
        self._parcel = memory.parcel((packer.size,), torch.uint8) if packer.size else None
        for (start, end), tensor in packer.large:
            assert self._parcel is not None
            _laid_out(self._parcel.tensor[start:end], *_form(tensor)).copy_(tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._pickled, self._parcel, self._places)


class _Packer(ForkingPickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.large: list[tuple[tuple[int, int], torch.Tensor]] = []
        self.size = 0

    def reducer_override(self, value: Any) -> Any:
        if not _is_plain(value):
            return NotImplemented
        tensor = value.as_subclass(torch.Tensor)
        if tensor.nbytes < _SMALLEST:
            content = torch.empty(tensor.nbytes, dtype=torch.uint8, device="cpu")
            _laid_out(content, *_form(tensor)).copy_(tensor)
            return _small, (content.numpy().tobytes(), *_form(tensor), type(value), vars(value))
        self.large.append(((self.size, self.size + tensor.nbytes), tensor))
        self.size += -(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT
        return _large, (len(self.large) - 1, *_form(tensor), type(value), vars(value))


def _is_plain(value: Any) -> bool:
    """Any other is left to torch. One that is shared already costs no copy that way."""
    kind = type(value)
    if kind is not torch.Tensor and not kind.__module__.startswith("torchvision.tv_tensors"):
        return False
    is_dense = isinstance(value, torch.Tensor) and value.is_cpu and value.layout is torch.strided
    if not is_dense or value.is_nested or value.is_quantized or value.requires_grad:
        return False
    return value.numel() > 0 and not value.is_shared()


def _form(tensor: torch.Tensor) -> tuple[torch.dtype, tuple[int, ...], tuple[int, ...]]:
    """The strides are those of a dense copy."""
    dense = tensor if tensor.is_contiguous() else torch.empty_like(tensor, device="meta")
    return tensor.dtype, tuple(tensor.shape), dense.stride()


def _laid_out(content: torch.Tensor, dtype: torch.dtype, shape: Any, strides: Any) -> torch.Tensor:
    return content.view(dtype).as_strided(shape, strides)


def _small(content: bytes, *form: Any) -> torch.Tensor:
    return _restored(torch.frombuffer(bytearray(content), dtype=torch.uint8).clone(), *form)


def _large(contents: list[torch.Tensor], number: int, *form: Any) -> torch.Tensor:
    """`contents` is no part of the pickle: the unpacker adds it."""
    return _restored(contents[number], *form)


def _restored(
    content: torch.Tensor, dtype: Any, shape: Any, strides: Any, kind: Any, own: Any
) -> torch.Tensor:
    tensor = content.new_empty(0, dtype=dtype).set_(content.untyped_storage(), 0, shape, strides)
    tensor = tensor if kind is torch.Tensor else tensor.as_subclass(kind)
    vars(tensor).update(own)
    return tensor


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: bytes, contents: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._large = functools.partial(_large, contents)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._large if found is _large else found


def _unpacked(pickled: bytes, block: Any, places: list[tuple[int, int]]) -> Any:
    # Each gets a storage of its own, so that saving one tensor does not save the others.
    contents = [torch.from_numpy(block.numpy()[start:end]) for start, end in places]
    return _Unpacker(pickled, contents).load()
