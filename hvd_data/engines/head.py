"""Running the recognised head of a pipeline natively, inside the general path's workers."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from hvd_data.compiler.pipelines import apply_all
from hvd_data.compiler.tails import quickened
from hvd_data.engines.origins import BAD_INDEX
from hvd_data.engines.recognition import Recogniser, Recognition
from hvd_data.native.core import Status
from hvd_data.native.memory import BatchMemory
from hvd_data.native.program import skip_draws
from hvd_data.native.request import Renderer, Rendering, Request, given_pixels
from hvd_data.order.keys import Indices

_DRAWS_SEARCHED = 1024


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
            found = self._recogniser.recognise(dataset)
            own.reader = None if isinstance(found, str) else _Reader(found)
            own.pid = os.getpid()
        sample = None if own.reader is None else own.reader.read(index)
        return self._fallback(dataset, index) if sample is None else sample


class _Reader:
    """One thread's."""

    def __init__(self, found: Recognition) -> None:
        self._origin, self._pipeline = found.origin, found.pipeline
        self._renderer = Renderer(BatchMemory())
        self._views = [
            (view, quickened(view.tail, self._renderer)) for view in found.pipeline.views
        ]
        self._tail = quickened(found.pipeline.tail, self._renderer)

    def read(self, index: int) -> tuple[Any, ...] | None:
        """None, before any draw, if the sample is the general path's."""
        origin = self._origin
        try:
            indices = origin.locate(np.array([index]))
        except BAD_INDEX:
            return None
        inner_index = int(indices[0])
        if self._views:
            result = self._run_views(origin.pixels(inner_index))
        elif (head := self._run_head(indices)) is not None:
            result = apply_all(self._tail, head)
        else:
            return None
        return (*origin.image_fields(result), *origin.other_fields(inner_index))

    def _run_head(self, indices: Indices) -> Any:
        program = self._pipeline.program
        request = Request(program, self._origin.files(indices), _current_seed())
        rendering = self._renderer.render(request, 0)
        if rendering is Status.NEEDS_PIXELS:
            images = self._origin.pixels(int(indices[0]))
            rendering = self._renderer.render(request, 0, given_pixels(images))
        if not isinstance(rendering, Rendering):
            return None
        skip_draws(int(request.draws[0]))
        return program.result(rendering.outputs, rendering.source)

    def _run_views(self, images: list[Image.Image]) -> list[Any]:
        """One by one, since a view's draws follow those that the last one's tail made."""
        given, results = given_pixels(images), []
        for view, tail in self._views:
            rendering: Rendering | Status = Status.DECLINED
            if (first_draw := _draws_so_far()) is not None:
                request = Request(view.program, [], _current_seed(), first_draw=first_draw)
                rendering = self._renderer.render(request, 0, given)
            if isinstance(rendering, Rendering):
                skip_draws(int(request.draws[0] - first_draw))
                head = view.program.result(rendering.outputs)
            else:
                head = view.original(*images)
            results.append(apply_all(tail, head))
        return results


def _current_seed() -> NDArray[np.uint32]:
    return np.array([torch.default_generator.initial_seed()]).astype(np.uint32)


def _draws_so_far() -> int | None:
    """Found by looking for the generator's next numbers among its first; None if it is further."""
    copy = torch.Generator().set_state(torch.default_generator.get_state())
    coming = torch.rand(3, generator=copy, dtype=torch.float32, device="cpu").numpy()
    copy.manual_seed(copy.initial_seed())
    first = torch.rand(_DRAWS_SEARCHED, generator=copy, dtype=torch.float32, device="cpu").numpy()
    places = np.flatnonzero(first == coming[0]).tolist()
    return next((at for at in places if np.array_equal(first[at : at + 3], coming)), None)
