"""A batch on its way to the rank: a report, a pickle, and the large tensors' bytes."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from hvd_data.native.memory import BatchMemory, tensor_in
from hvd_data.pipeline.executors.service.files import Stamp
from hvd_data.pipeline.executors.service.levels import as_levels, fill_from_levels

_SMALLEST = 1 << 16  # bytes; a smaller buffer goes inside the pickle


@dataclass
class Report:
    host: str
    files: list[Stamp]
    failure: str | None = None  # then there is no value


def packed(report: Report, value: Any = None, classes: Sequence[type] = ()) -> list[Any]:
    large = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < _SMALLEST):
            large.append(np.frombuffer(buffer.raw(), np.uint8))
        return small

    packer = _Packer(stream := io.BytesIO(), protocol=5, buffer_callback=is_small)
    packer.places = {id(kind): place for place, kind in enumerate(classes)}
    packer.dump(value)
    return [pickle.dumps(report), stream.getvalue(), *large]


def report_in(buffers: Sequence[Any]) -> Report:
    report: Report = pickle.loads(buffers[0])
    return report


def value_in(buffers: Sequence[Any], classes: Sequence[type], memory: BatchMemory) -> Any:
    unpacker = _Unpacker(io.BytesIO(buffers[1]), buffers=buffers[2:])
    unpacker.context = {_own_class: classes, _from_levels: memory}
    return unpacker.load()


class _Packer(pickle.Pickler):
    places: dict[int, int]

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.places:
            return _own_class, (self.places[id(value)],)
        if not _is_plain(value):
            return NotImplemented
        tensor = value.as_subclass(torch.Tensor)
        # The order of its axes in memory, which the loop's tensor must have too.
        strides = torch.empty_like(tensor, device="meta").stride()
        axes = sorted(range(tensor.ndim), key=lambda axis: -strides[axis])
        form = tuple(tensor.shape), strides, type(value), vars(value)
        if (levels := as_levels(tensor)) is not None:
            return _from_levels, (*levels, *form)
        content = tensor.permute(axes).contiguous().view(-1).view(torch.uint8).numpy()
        return _from_bytes, (content, tensor.dtype, *form)


class _Unpacker(pickle.Unpickler):
    context: dict[Any, Any]  # the first arguments of these functions, which are in no pickle

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        is_ours = module == __name__ and found in self.context
        return partial(found, self.context[found]) if is_ours else found


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is not torch.Tensor and not kind.__module__.startswith("torchvision.tv_tensors"):
        return False
    if not isinstance(value, torch.Tensor) or value.layout is not torch.strided:
        return False
    is_special = value.is_nested or value.is_quantized or value.requires_grad or value.is_conj()
    return value.is_cpu and not is_special and value.numel() > 1


def _own_class(classes: Sequence[type], place: int) -> type:
    return classes[place]


def _from_bytes(content: Any, dtype: torch.dtype, shape: Any, strides: Any, *kind: Any) -> Any:
    return _of_kind(tensor_in(content).view(dtype).as_strided(shape, strides), *kind)


def _from_levels(
    memory: BatchMemory, levels: Any, tables: Any, shape: Any, strides: Any, *kind: Any
) -> Any:
    tensor = memory.tensor(shape, strides, torch.float32)
    fill_from_levels(tensor, levels, tables)
    return _of_kind(tensor, *kind)


def _of_kind(tensor: torch.Tensor, kind: Any, own: dict[str, Any]) -> Any:
    tensor = tensor if kind is torch.Tensor else tensor.as_subclass(kind)
    vars(tensor).update(own)
    return tensor
