"""What follows collation, on either path: the device, the memory format and `batch_transform`."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import default_collate

from hvd_data.engines.as_bytes import GivingBytes, Widening, widenings_of, writing_bytes
from hvd_data.engines.contract import Deliveries, Delivery, Finishing, ReadOptions, Task
from hvd_data.engines.device import Copier
from hvd_data.engines.nesting import map_leaves
from hvd_data.order.keys import derive
from hvd_data.pipeline.recognition import Recognition
from hvd_data.seeding import generators_kept, seed_generators


def is_across_a_bus(device: torch.device | None) -> bool:
    return device is not None and device.type != "cpu"


def fitted(found: Recognition, options: Finishing) -> tuple[Recognition, list[Widening | None]]:
    """The fast path's programs, made to write what finishing wants; and what is left to do."""
    if not options.channels_last and not is_across_a_bus(options.device):
        return found, []
    programs = [part.program for part in found.datasets.values()]
    widenings = widenings_of(programs) if is_across_a_bus(options.device) else []
    parts, made = {}, {}
    for key, part in found.datasets.items():
        if (original := part.program) not in made:
            program = writing_bytes(original, widenings)
            made[original] = program.in_channels_last() if options.channels_last else program
        ingredients: Any = (
            GivingBytes(part.ingredients, widenings) if widenings else part.ingredients
        )
        parts[key] = replace(part, ingredients=ingredients, program=made[original])
    return replace(found, datasets=parts), widenings


class Finisher:
    """Makes an engine's batches what the loop is to get."""

    def __init__(self, options: ReadOptions, widenings: Sequence[Widening | None]) -> None:
        self._options, self._widenings = options.finishing, widenings
        self._has_collate_fn = options.collate_fn is not default_collate
        self._copier: Copier | None = None

    def after(
        self, run: Callable[[Iterator[Task]], Deliveries], tasks: Iterator[Task]
    ) -> Deliveries:
        return run(tasks) if self._options == Finishing() else self._finishing(run, tasks)

    def _finishing(
        self, run: Callable[[Iterator[Task]], Deliveries], tasks: Iterator[Task]
    ) -> Deliveries:
        keys: collections.deque[int] = collections.deque()

        def noted() -> Iterator[Task]:
            for task in tasks:
                keys.append(task.collate_key)
                yield task

        with contextlib.closing(run(noted())) as deliveries:
            on_device = deliveries if self._options.device is None else self._copied(deliveries)
            # No name holds a batch here, so its memory is free as soon as the loop drops it.
            yield from map(functools.partial(self._finished, keys), on_device)

    def _copied(self, deliveries: Iterator[Delivery]) -> Iterator[Delivery]:
        """Each batch's copy starts before the loop gets the one before it."""
        assert self._options.device is not None
        self._copier = copier = self._copier or Copier(self._options.device, self._widenings)
        ahead: collections.deque[Delivery] = collections.deque()

        def arrived() -> Delivery:
            delivery = ahead.popleft()
            return replace(delivery, batch=copier.finish(delivery.batch))

        def start_next() -> bool:
            if (delivery := next(deliveries, None)) is not None:
                ahead.append(replace(delivery, batch=copier.start(delivery.batch)))
            return delivery is not None

        start_next()
        while ahead:
            try:
                start_next()
            except Exception:  # it is the next batch's, so this one comes first
                yield arrived()
                raise
            yield arrived()

    def _finished(self, keys: collections.deque[int], delivery: Delivery) -> Delivery:
        batch, options, key = delivery.batch, self._options, keys.popleft()
        if batch is not None and options.channels_last:
            batch = map_leaves(batch, _in_channels_last)
        if batch is not None and options.batch_transform is not None:
            # It draws what a collate_fn would, unless there is one that has drawn that.
            key = derive(key) if self._has_collate_fn else key
            with generators_kept(), self._device_generator_seeded(key):
                seed_generators(key)
                batch = options.batch_transform(batch)
        return replace(delivery, batch=batch)

    @contextlib.contextmanager
    def _device_generator_seeded(self, key: int) -> Iterator[None]:
        if self._copier is None or self._copier.device.type != "cuda":
            yield
            return
        generator = torch.cuda.default_generators[self._copier.device.index]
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
