"""From a finished job of the fast path to the batch that the general path would have made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

from hvd_data.engines.contract import Delivery, Task
from hvd_data.engines.reading import Reading, SampleReader
from hvd_data.engines.threads import Job
from hvd_data.engines.workers import unchanged
from hvd_data.native.program import images_in
from hvd_data.order.keys import generator_seeds
from hvd_data.seeding import generators_kept, set_seeds


def assemble(reader: SampleReader, task: Task, jobs: Sequence[Job]) -> Delivery:
    """The jobs share their outputs, and between them have every row."""
    all_fit = not any(job.other_sized for job in jobs)
    is_plain = all_fit and not any(job.declined or job.ingredients.draws for job in jobs)
    if is_plain and (columns := _columns(jobs)) is not None:
        return Delivery([*_image_columns(jobs[0]), *columns])

    seeds = generator_seeds(task.keys).tolist()
    places = {
        row: (job, slot) for job in jobs for slot, row in enumerate(job.request.rows.tolist())
    }
    fields: dict[int, tuple[Any, ...]] = {}
    readings: dict[int, Reading] = {}
    with generators_kept():
        for row, own_seeds in enumerate(seeds):
            found = _fields(*places[row], own_seeds)
            if found is None:
                readings[row] = reader.read_slot(task, row, own_seeds)
            else:
                fields[row] = found
    errors = {row: reading.errors for row, reading in readings.items() if reading.errors}
    if all_fit and _move_into_batch(jobs[0], readings, fields):
        others = default_collate([fields[row] for row in range(len(seeds))])
        return Delivery([*_image_columns(jobs[0]), *others], errors)

    samples: list[Any] = []
    for row in range(len(seeds)):
        samples += (
            readings[row].samples if row in readings else [_sample(*places[row], fields[row])]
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
    return job.ingredients.leading(
        job.request.program.packaging.collated(list(job.request.outputs))
    )


def _columns(jobs: Sequence[Job]) -> list[Any] | None:
    """The collated fields; None where they must be collated sample by sample."""
    first, *others = parts = [job.ingredients.columns(job.indices) for job in jobs]
    if not others:
        return first
    kinds = [
        [(one.dtype, one.shape[1:]) if type(one) is torch.Tensor else None for one in part or ()]
        for part in parts
    ]
    if (
        any(part is None for part in parts)
        or None in kinds[0]
        or kinds.count(kinds[0]) < len(kinds)
    ):
        return None
    order = torch.from_numpy(np.argsort(np.concatenate([job.request.rows for job in jobs])))
    return [torch.cat(pieces)[order] for pieces in zip(*filter(None, parts), strict=True)]


def _fields(job: Job, slot: int, seeds: Sequence[int]) -> tuple[Any, ...] | None:
    """None leaves the sample to the general path."""
    if slot in job.declined:
        return None
    if job.request.states is not None:  # the user's `target_transform` draws after the transform
        set_seeds(seeds)
        job.request.states.give(slot)
    try:
        return job.ingredients.fields(int(job.indices[slot]))
    except Exception:
        return None


def _move_into_batch(
    job: Job, readings: dict[int, Reading], fields: dict[int, tuple[Any, ...]]
) -> bool:
    """Put the samples that Python read into their rows, if all of them fit."""
    outputs = job.request.outputs
    if not outputs or not all(reading.samples for reading in readings.values()):
        return False
    image_fields = len(_image_columns(job))
    for row, reading in readings.items():
        (sample,) = reading.samples
        images = list(images_in(sample[:image_fields]))
        if [image.shape for image in images] != [output.shape[1:] for output in outputs]:
            return False
        for output, image in zip(outputs, images, strict=True):
            output[row] = image
        fields[row] = tuple(sample[image_fields:])
    return True


def _sample(job: Job, slot: int, fields: tuple[Any, ...]) -> tuple[Any, ...]:
    request = job.request
    if (alone := job.other_sized.get(slot)) is not None:
        result = request.program.result(alone.outputs, alone.source)
    else:
        result = request.program.result([one[int(request.rows[slot])] for one in request.outputs])
    return (*job.ingredients.leading(result), *fields)
