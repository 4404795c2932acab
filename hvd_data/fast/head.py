"""Running the recognised head of a pipeline natively, inside the general path's workers."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from hvd_data.fast.core import Status
from hvd_data.fast.pipelines import apply_all
from hvd_data.fast.program import skip_draws
from hvd_data.fast.recognition import Recogniser, Recognition
from hvd_data.fast.request import Rendering, Request, Worker


class NativeHead:
    """Stands for `dataset[index]`, just after torch's generator was seeded.

    Each worker looks at the dataset for itself, since a `worker_init_fn` may have changed it.
    """

    def __init__(self, recogniser: Recogniser, fallback: Callable[[Any, int], Any]) -> None:
        self._recogniser, self._fallback = recogniser, fallback
        self.look_again()

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeHead, (self._recogniser, self._fallback)

    def look_again(self) -> None:
        self._own = threading.local()

    def __call__(self, dataset: Any, index: int) -> Any:
        own = self._own
        if getattr(own, "pid", None) != os.getpid():
            own.found, own.worker = self._recogniser.recognise(dataset), Worker()
            own.pid = os.getpid()
        found = own.found
        head = None if isinstance(found, str) else _run(found, own.worker, index)
        if head is None:
            return self._fallback(dataset, index)
        inner_index, image = head
        fields = found.origin.image_fields(apply_all(found.pipeline.tail, image))
        return (*fields, *found.origin.other_fields(inner_index))


def _run(found: Recognition, worker: Worker, index: int) -> tuple[int, Any] | None:
    """The sample's index in the innermost dataset and the head's result, unless declined."""
    origin, program = found.origin, found.pipeline.program
    try:
        indices = origin.locate(np.array([index]))
        files = origin.files(indices)
    except (IndexError, TypeError, ValueError):
        return None
    request = Request(program, files, np.array([torch.default_generator.initial_seed()], np.uint32))
    rendering = worker.render(request, 0)
    if rendering is Status.NEEDS_PIXELS:
        rendering = worker.render(request, 0, origin.pixels(int(indices[0])))
    if not isinstance(rendering, Rendering):
        return None
    skip_draws(int(request.draws[0]))
    return int(indices[0]), program.result(rendering.outputs, rendering.source)
