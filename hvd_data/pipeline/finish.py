"""The last stage: the memory format, and `batch_transform`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import default_collate

from hvd_data.order.keys import derive
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.nesting import map_leaves
from hvd_data.pipeline.options import Options
from hvd_data.seeding import generators_kept, seed_generators


def finished(options: Options, batches: Iterator[Batch]) -> Batches:
    for batch in batches:
        if options.channels_last:
            batch.value = map_leaves(batch.value, _in_channels_last)
        if options.batch_transform is not None and not batch.is_empty:
            # It draws what a collate_fn would, unless there is one that has drawn that.
            has_collate_fn = options.collate_fn is not default_collate
            key = derive(batch.collate_key) if has_collate_fn else batch.collate_key
            with generators_kept(), _device_generator_seeded(options.device, key):
                seed_generators(key)
                batch.value = options.batch_transform(batch.value)
        yield batch


@contextlib.contextmanager
def _device_generator_seeded(device: torch.device | None, key: int) -> Iterator[None]:
    if device is None or device.type != "cuda":
        yield
        return
    generator = torch.cuda.default_generators[device.index]
    state = generator.get_state()
    generator.manual_seed(key)
    try:
        yield
    finally:
        generator.set_state(state)


def _in_channels_last(leaf: Any) -> Any:
    if not isinstance(leaf, torch.Tensor) or leaf.ndim != 4 or leaf.layout is not torch.strided:
        return leaf
    return leaf.to(memory_format=torch.channels_last)
