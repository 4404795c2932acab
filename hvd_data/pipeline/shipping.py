"""Sending a worker's batch to the loop, in a few shared blocks that are used again.

torch would make a new shared file for each tensor, and pass a descriptor for each. For pictures of
different sizes with their boxes, that takes longer than making them did.

Tensors of one dtype and number of axes share a block. A loop that keeps the masks or the labels of
a batch therefore does not keep its pictures too.
"""

import functools
import io
import math
import operator
import pickle
from collections import Counter
from collections.abc import Hashable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import torch

from hvd_data.native.memory import BatchMemory, Parcel, Sizes, tensor_in
from hvd_data.pipeline.collating import Stack, is_plain, is_stackable, with_leaves

_SMALLEST = 1 << 16  # bytes; a smaller tensor goes inside the pickle
_ALIGNMENT = 64
# A stock worker holds as many: two that wait, and the samples of one. A worker that is further
# ahead has time to make new blocks.
_BATCHES_TO_REUSE = 3

Group = tuple[torch.dtype, int]
Place = tuple[Hashable, slice]  # a block's key, and its bytes


class _Dense(NamedTuple):
    """A tensor without gaps, but for its elements."""

    dtype: torch.dtype
    shape: Sizes
    strides: Sizes

    @classmethod
    def of(cls, value: torch.Tensor | Stack) -> "_Dense":
        if isinstance(value, Stack):
            first = value.tensors[0]
            value = torch.empty(len(value.tensors), *first.shape, dtype=first.dtype, device="meta")
        elif not value.is_contiguous():
            value = torch.empty_like(value, device="meta")
        return cls(value.dtype, tuple(value.shape), value.stride())

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def group(self) -> Group:
        return self.dtype, len(self.shape)

    def within(self, content: torch.Tensor) -> torch.Tensor:
        return content.view(self.dtype).as_strided(self.shape, self.strides)

    def write(self, value: torch.Tensor | Stack, content: torch.Tensor) -> None:
        tensor = self.within(content)
        if isinstance(value, Stack):
            torch.stack(list(value.tensors), out=tensor)
        else:
            tensor.copy_(value)

    def over(self, content: torch.Tensor, kind: type[Any], attributes: dict[str, Any]) -> Any:
        tensor = content.new_empty(0, dtype=self.dtype)
        tensor.set_(content.untyped_storage(), 0, self.shape, self.strides)
        tensor = tensor if kind is torch.Tensor else tensor.as_subclass(kind)
        vars(tensor).update(attributes)
        return tensor


class _Layout:
    """Finds each tensor a place in the block of its group."""

    def __init__(self, purpose: str) -> None:
        self._purpose = purpose
        self._sizes: Counter[Hashable] = Counter()

    def place(self, dense: _Dense) -> Place:
        start = self._sizes[key := (self._purpose, dense.group)]
        self._sizes[key] += -(-dense.size // _ALIGNMENT) * _ALIGNMENT
        return key, slice(start, start + dense.size)

    def blocks(self, memory: BatchMemory) -> dict[Hashable, Parcel]:
        return {key: memory.parcel(size) for key, size in self._sizes.items()}


class Stowage:
    """Moves each sample's large tensors to where `collated` would stack them, as it is read.

    They are then still in the processor's cache, and the worker never holds a batch twice.
    """

    def __init__(self, memory: BatchMemory, batch_size: int) -> None:
        self._memory, self._batch_size, self._count = memory, batch_size, 0
        self.blocks: dict[Hashable, Parcel] = {}
        self._columns: list[tuple[Place, tuple[torch.Tensor, ...]]] = []

    def stowed(self, sample: Any) -> Any:
        """An equal sample. Tensors unlike the first sample's stay where they are."""
        if not self._count:
            self._lay_out(sample)
        row, self._count = self._count, self._count + 1
        targets = (rows[row] for _, rows in self._columns)

        def moved(leaf: Any) -> Any:
            if not _is_large(leaf) or (target := next(targets, None)) is None:
                return leaf
            fits = (leaf.dtype, leaf.shape) == (target.dtype, target.shape)
            return target.copy_(leaf.as_subclass(torch.Tensor)) if fits else leaf

        return with_leaves(sample, moved) if self._columns else sample

    def place_of(self, stack: Stack) -> Place | None:
        """Where it lies, if all of its tensors were stowed."""
        for place, rows in self._columns:
            if len(rows) == len(stack.tensors) and all(map(operator.is_, rows, stack.tensors)):
                return place
        return None

    def _lay_out(self, sample: Any) -> None:
        leaves: list[Any] = []
        with_leaves(sample, leaves.append)
        stacks = [_Dense.of(Stack([one] * self._batch_size)) for one in leaves if _is_large(one)]
        layout = _Layout("stowed")
        places = list(map(layout.place, stacks))
        self.blocks = layout.blocks(self._memory)
        for dense, (key, part) in zip(stacks, places, strict=True):
            self._columns.append(
                ((key, part), dense.within(self.blocks[key].tensor[part]).unbind())
            )


def _is_large(leaf: Any) -> bool:
    return is_stackable(leaf) and leaf.nbytes >= _SMALLEST


class Shipment:
    """It arrives as `value`. Its tensors keep their values, classes and memory formats."""

    def __init__(self, value: Any, memory: BatchMemory, stowage: Stowage | None = None) -> None:
        stowage = stowage or Stowage(memory, 0)
        packer = _Packer(stream := io.BytesIO(), stowage)
        packer.dump(value)
        self._pickled, self._places = stream.getvalue(), packer.places
        blocks = stowage.blocks | packer.layout.blocks(memory)
        self._blocks = {key: blocks[key] for key, _ in self._places}
        for large, dense, (key, part) in packer.to_write:
            dense.write(large, blocks[key].tensor[part])
        memory.keep_latest(_BATCHES_TO_REUSE * max(len(blocks), 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._pickled, self._blocks, self._places)


class _Packer(ForkingPickler):
    def __init__(self, stream: io.BytesIO, stowage: Stowage) -> None:
        super().__init__(stream)
        self._stowage, self.layout = stowage, _Layout("packed")
        self.places: list[Place] = []  # of each large tensor
        self.to_write: list[tuple[torch.Tensor | Stack, _Dense, Place]] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Stack:
            rest: tuple[Any, ...] = torch.Tensor, {}
        elif _is_worth_packing(value):
            rest, value = (type(value), vars(value)), value.as_subclass(torch.Tensor)
        else:
            return NotImplemented
        if (dense := _Dense.of(value)).size < _SMALLEST:
            dense.write(value, content := torch.empty(dense.size, dtype=torch.uint8, device="cpu"))
            return _small, (content.numpy().tobytes(), dense, *rest)
        place = self._stowage.place_of(value) if type(value) is Stack else None
        if place is None:
            self.to_write.append((value, dense, place := self.layout.place(dense)))
        self.places.append(place)
        return _large, (len(self.places) - 1, dense, *rest)


def _is_worth_packing(value: Any) -> bool:
    """Any other is left to torch. One that is shared already costs no copy that way."""
    kind = type(value)
    is_known = kind is torch.Tensor or kind.__module__.startswith("torchvision.tv_tensors")
    if not (is_known and isinstance(value, torch.Tensor)):
        return False
    return is_plain(value) and not value.is_shared()  # type: ignore[no-untyped-call]


def _small(content: bytes, dense: _Dense, *rest: Any) -> Any:
    return dense.over(torch.frombuffer(bytearray(content), dtype=torch.uint8).clone(), *rest)


def _large(contents: list[torch.Tensor], number: int, dense: _Dense, *rest: Any) -> Any:
    """`contents` is no part of the pickle: the unpacker adds it."""
    return dense.over(contents[number], *rest)


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: bytes, contents: list[torch.Tensor]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._large = functools.partial(_large, contents)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._large if found is _large else found


def _unpacked(pickled: bytes, blocks: dict[Hashable, Any], places: list[Place]) -> Any:
    # Each gets a storage of its own, so that saving one tensor does not save the others.
    contents = [tensor_in(blocks[key][part]) for key, part in places]
    return _Unpacker(pickled, contents).load()
