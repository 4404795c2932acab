"""The inside of a timed process: it reads batches for ever and counts their images.

It talks to `race.Lane` through files in one folder, so that it may be a fork, another
environment's Python or a rank under horovodrun.
"""

import json
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# The shared counters: the referee's pid (0 asks for an exit), then two numbers for each rank.
REFEREE = 0
COUNTERS = "counters"


@dataclass
class Feed:
    """What is timed. `batches` is one epoch, and is iterated again when it ends."""

    batches: Iterable[Any]
    warm_up_images: int = 1
    notes: Callable[[], dict[str, Any]] = field(default=dict)


def images_slot(rank: int) -> int:
    return 1 + 2 * rank


def batches_slot(rank: int) -> int:
    return 2 + 2 * rank


def ready_file(folder: Path, rank: int) -> Path:
    return folder / f"ready-{rank}.json"


def open_counters(folder: Path) -> memoryview:
    with (folder / COUNTERS).open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


def run(feed: Feed, folder: Path, rank: int = 0) -> None:
    """Read `feed` until the referee says to stop, or is gone."""
    counters = open_counters(folder)
    ready = False
    while True:
        batches_before = counters[batches_slot(rank)]
        for batch in feed.batches:
            counters[images_slot(rank)] += len(next(_image_stacks(batch)))
            counters[batches_slot(rank)] += 1
            if not ready and counters[images_slot(rank)] >= feed.warm_up_images:
                _announce(ready_file(folder, rank), feed, batch)
                ready = True
            if not _alive(counters[REFEREE]):
                return
        if counters[batches_slot(rank)] == batches_before:
            raise ValueError("an epoch gave no batch")


def _image_stacks(batch: Any) -> Iterator[Any]:
    """A batch's four-dimensional tensors or arrays, however they are nested."""
    if isinstance(batch, dict):
        batch = list(batch.values())
    if isinstance(batch, list | tuple):
        for part in batch:
            yield from _image_stacks(part)
    elif getattr(batch, "ndim", 0) == 4:
        yield batch


def _announce(path: Path, feed: Feed, batch: Any) -> None:
    output = [
        f"{str(stack.dtype).removeprefix('torch.')}{list(stack.shape)}"
        for stack in _image_stacks(batch)
    ]
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps({"group": os.getpgid(0), "output": output, **feed.notes()}))
    draft.rename(path)


def _alive(pid: int) -> bool:
    if pid == 0:
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
