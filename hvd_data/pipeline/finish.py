"""The last stage: the memory format, and `batch_transform`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import default_collate

from hvd_data.order.keys import derive
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.nesting import map_leaves
from hvd_data.pipeline.options import Options
from hvd_data.seeding import generators_kept, seed_generators
from hvd_data.vision.compiler.held import shortcuts_in


def finished(options: Options, batches: Iterator[Batch]) -> Batches:
    with_shortcuts = _shortcuts(options)
    for batch in batches:
        if options.channels_last:
            batch.value = map_leaves(batch.value, _in_channels_last)
        if options.batch_transform is not None and not batch.is_empty:
            # It draws what a collate_fn would, unless there is one that has drawn that.
            has_collate_fn = options.collate_fn is not default_collate
            key = derive(batch.collate_key) if has_collate_fn else batch.collate_key
            with generators_kept(), _device_generator_seeded(options.device, key), with_shortcuts():
                seed_generators(key)
                batch.value = options.batch_transform(batch.value)
        yield batch


def _shortcuts(options: Options) -> Callable[[], contextlib.AbstractContextManager[None]]:
    if options.fast is False or options.batch_transform is None:
        return contextlib.nullcontext
    return shortcuts_in(options.batch_transform)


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
