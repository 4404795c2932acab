"""Running a program for one sample, with the global generators as they stand."""

import contextlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hvd_data.native.core import Status
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import Inputs, decoded
from hvd_data.native.memory import BatchMemory
from hvd_data.native.numbers import Number
from hvd_data.native.ops import parts_of
from hvd_data.native.program import Program, Shape
from hvd_data.native.request import Renderer, Rendering, Request

_UNRANDOM = {"constant", "resize", "resize_short", "center_crop", "pad"}


@dataclass(frozen=True)
class Unread:
    """A sample's images, which the core may yet read itself. `load` has Pillow do it."""

    inputs: Sequence[Inputs]
    load: Callable[[], Sequence[Any]]


class ProgramRunner:
    """One thread's. Threads that share a `lock` never get the same draws."""

    def __init__(self, lock: AbstractContextManager[Any] | None = None) -> None:
        self._renderer = Renderer(BatchMemory())
        self._lock = lock or contextlib.nullcontext()
        self._requests: dict[int, tuple[Request, GeneratorStates | None]] = {}

    def run(self, program: Program, images: Unread) -> Rendering | None:
        """None, with nothing drawn, where only the transform itself knows the answer."""
        rendering = self._render(program, images.inputs)
        if rendering is Status.NEEDS_PIXELS:
            loaded = [decoded(image) for image in images.load() if image is not None]
            rendering = self._render(program, loaded)
        return rendering if isinstance(rendering, Rendering) else None

    def render(self, program: Program, inputs: Sequence[Inputs]) -> Rendering | None:
        """Without Pillow's help."""
        rendering = self._render(program, inputs)
        return rendering if isinstance(rendering, Rendering) else None

    def shape_of(self, program: Program, inputs: Sequence[Inputs]) -> Shape | None:
        """Of the first input, from its header. The program must draw nothing."""
        status = self._renderer.prepare(self._request(program)[0], 0, inputs)
        return self._renderer.source_shape if status is Status.DONE else None

    def _request(self, program: Program) -> tuple[Request, GeneratorStates | None]:
        if id(program) not in self._requests:
            self._requests[id(program)] = _request_for(program)
        return self._requests[id(program)]

    def _render(self, program: Program, inputs: Sequence[Inputs]) -> Rendering | Status:
        request, states = self._request(program)
        if states is None:
            return self._renderer.render(request, 0, inputs)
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


def _request_for(program: Program) -> tuple[Request, GeneratorStates | None]:
    """Moving the generators' states costs a third of a small call, so only those that draw do."""
    parts = parts_of(program.views)
    if all(
        (part.formula if isinstance(part, Number) else part.code) in _UNRANDOM for part in parts
    ):
        return Request(program, np.zeros((1, 3), np.uint32)), None
    states = GeneratorStates(1, program.draws_from)
    return Request(program, None, states), states
