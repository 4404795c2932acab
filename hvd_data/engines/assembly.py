"""From a finished job of the fast path to the batch that the general path would have made."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate

from hvd_data.engines.contract import Delivery, Task
from hvd_data.engines.reading import Reading, SampleReader
from hvd_data.engines.threads import Job
from hvd_data.engines.workers import unchanged
from hvd_data.native.program import images_in, skip_draws
from hvd_data.order.keys import generator_seeds
from hvd_data.samplers.seeding import generators_kept, set_seeds


def assemble(reader: SampleReader, task: Task, job: Job) -> Delivery:
    columns = job.origin.columns(job.indices)
    if columns is not None and not job.declined and not job.apart:
        return Delivery([*_image_columns(job), *columns])

    seeds = generator_seeds(task.keys).tolist()
    fields: dict[int, tuple[Any, ...]] = {}
    readings: dict[int, Reading] = {}
    with generators_kept():
        for slot, row in enumerate(seeds):
            found = _other_fields(job, slot, row if columns is None else None)
            if found is None:
                readings[slot] = reader.read_slot(task, slot, row)
            else:
                fields[slot] = found
    errors = {slot: reading.errors for slot, reading in readings.items() if reading.errors}
    if not job.apart and _move_into_batch(job, readings, fields):
        others = default_collate([fields[slot] for slot in range(len(seeds))])
        return Delivery([*_image_columns(job), *others], errors)

    samples: list[Any] = []
    for slot in range(len(seeds)):
        samples += (
            readings[slot].samples if slot in readings else [_sample(job, slot, fields[slot])]
        )
    return Delivery(default_collate(samples) if samples else None, errors)


def read_in_python(reader: SampleReader, task: Task) -> Delivery:
    with generators_kept():
        return reader.read_batch(task, default_collate)


def pinned(delivery: Delivery) -> Delivery:
    """Pin the labels too, as a `DataLoader` does. The images are pinned already."""
    if not getattr(torch, "accelerator", torch.cuda).is_available():
        return delivery
    batches: Any = [delivery.batch]
    (batch,) = DataLoader(
        batches, None, collate_fn=unchanged, pin_memory=True, generator=torch.Generator()
    )
    return Delivery(batch, delivery.errors)


def _image_columns(job: Job) -> tuple[Any, ...]:
    return job.origin.image_fields(job.request.program.collated(list(job.request.outputs)))


def _other_fields(job: Job, slot: int, seeds: Sequence[int] | None) -> tuple[Any, ...] | None:
    """None leaves the sample to the general path. `seeds` are for the user's `target_transform`."""
    if slot in job.declined:
        return None
    if seeds is not None:
        set_seeds(seeds)
        skip_draws(int(job.request.draws[slot]))
    try:
        return job.origin.other_fields(int(job.indices[slot]))
    except Exception:
        return None


def _move_into_batch(
    job: Job, readings: dict[int, Reading], fields: dict[int, tuple[Any, ...]]
) -> bool:
    """Put the samples that Python read into their slots, if all of them fit."""
    outputs = job.request.outputs
    if not outputs or not all(reading.samples for reading in readings.values()):
        return False
    image_fields = len(_image_columns(job))
    for slot, reading in readings.items():
        (sample,) = reading.samples
        images = list(images_in(sample[:image_fields]))
        if [image.shape for image in images] != [output.shape[1:] for output in outputs]:
            return False
        for output, image in zip(outputs, images, strict=True):
            output[slot] = image
        fields[slot] = tuple(sample[image_fields:])
    return True


def _sample(job: Job, slot: int, other_fields: tuple[Any, ...]) -> tuple[Any, ...]:
    if (apart := job.apart.get(slot)) is not None:
        result = job.request.program.result(apart.outputs, apart.source)
    else:
        result = job.request.program.result([output[slot] for output in job.request.outputs])
    return (*job.origin.image_fields(result), *other_fields)
