"""Running a program for one sample, with the global generators as they stand."""

import contextlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from hvd_data.native.core import Status
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import Inputs, decoded
from hvd_data.native.memory import BatchMemory
from hvd_data.native.program import Program
from hvd_data.native.request import Renderer, Rendering, Request


@dataclass(frozen=True)
class Unread:
    """A sample's images, which the core may yet read itself. `load` has Pillow do it."""

    inputs: Sequence[Inputs]
    load: Callable[[], Sequence[Any]]


class Caller:
    """One thread's. Threads that share a `lock` never get the same draws."""

    def __init__(self, lock: AbstractContextManager[Any] | None = None) -> None:
        self._renderer = Renderer(BatchMemory())
        self._lock = lock or contextlib.nullcontext()
        self._requests: dict[int, tuple[Request, GeneratorStates]] = {}

    def run(self, program: Program, images: Unread) -> Rendering | None:
        """None, with nothing drawn, where only the transform itself knows the answer."""
        rendering = self._render(program, images.inputs)
        if rendering is Status.NEEDS_PIXELS:
            loaded = [decoded(image) for image in images.load() if image is not None]
            rendering = self._render(program, loaded)
        return rendering if isinstance(rendering, Rendering) else None

    def _render(self, program: Program, inputs: Sequence[Inputs]) -> Rendering | Status:
        if id(program) not in self._requests:
            states = GeneratorStates(1, program.draws_from)
            self._requests[id(program)] = Request(program, None, states), states
        request, states = self._requests[id(program)]
        with self._lock:
            status = (
                self._renderer.prepare(request, 0, inputs) if states.take() else Status.DECLINED
            )
            if status is not Status.DONE:
                return status
            states.give()
        rendering = self._renderer.finish(request, 0)
        if not isinstance(rendering, Rendering):
            states.undo()
        return rendering
