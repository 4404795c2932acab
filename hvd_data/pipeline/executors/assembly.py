"""From a finished job of the fast path to the batch that the general path would have made."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from hvd_data.native.program import images_in
from hvd_data.order.keys import generator_seeds
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.executors.thread_pool import Job
from hvd_data.pipeline.reading import Reader, Reading


def assemble(batch: Batch, jobs: Sequence[Job], reader: Reader, read: Callable[[Any], Any]) -> None:
    """The jobs share their outputs. `read` gives a sample that none of them has made."""
    all_fit = bool(jobs) and not any(job.other_sized for job in jobs)
    is_plain = all_fit and not any(job.declined or job.ingredients.draws for job in jobs)
    if is_plain and (columns := _columns(jobs)) is not None:
        batch.value = [*_image_columns(jobs[0]), *columns]
        return

    rows = range(batch.size)
    places = {
        row: (job, slot) for job in jobs for slot, row in enumerate(job.request.rows.tolist())
    }
    fields: dict[int, tuple[Any, ...]] = {}
    readings: dict[int, Reading] = {}
    with reader.leaving_generators():
        for row, seeds in enumerate(generator_seeds(batch.keys).tolist()):
            if row in places and places[row][0].ingredients.draws:
                reader.seed(batch.step.key(row), seeds)
            if row in places and (found := _fields(*places[row])) is not None:
                fields[row] = found
            else:
                readings[row] = reader.read_slot(batch, row, seeds, read)
    batch.errors = {row: reading.errors for row, reading in readings.items() if reading.errors}
    if all_fit and _move_into_batch(jobs[0], readings, fields):
        batch.value = [*_image_columns(jobs[0]), *default_collate([fields[row] for row in rows])]
        return

    samples: list[Any] = []
    for row in rows:
        samples += (
            readings[row].samples if row in readings else [_sample(*places[row], fields[row])]
        )
    batch.value, batch.is_empty = default_collate(samples) if samples else None, not samples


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


def _fields(job: Job, slot: int) -> tuple[Any, ...] | None:
    """None leaves the sample to the general path."""
    if slot in job.declined:
        return None
    if job.request.states is not None:  # the user's `target_transform` draws after the transform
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
