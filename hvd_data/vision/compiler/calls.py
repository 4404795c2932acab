"""Running a program for one sample, with the global generators as they stand."""

import contextlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from hvd_data.native.core import Status
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import AnyInputs, decoded
from hvd_data.native.memory import BatchMemory
from hvd_data.native.numbers import Number
from hvd_data.native.ops import FixedOp, parts_of
from hvd_data.native.program import Program, Shape
from hvd_data.native.request import Renderer, Rendering, Request
from hvd_data.vision.compiler.tally import CORE, timed

_NO_LOCK = contextlib.nullcontext()
_UNRANDOM = {"constant", "resize", "resize_short", "center_crop", "pad"}


class Unread(NamedTuple):
    """A sample's images, which the core may yet read and edit itself. `load` has Pillow do both."""

    inputs: Sequence[AnyInputs]
    load: Callable[[], Sequence[Any]]
    edits: Sequence[FixedOp] = ()


class ProgramRunner:
    """One thread's. Threads that share a `lock` never get the same draws."""

    def __init__(
        self, lock: AbstractContextManager[Any] | None = None, memory: BatchMemory | None = None
    ) -> None:
        self._renderer = Renderer(memory)
        self._lock = lock or contextlib.nullcontext()
        self._requests: dict[int, tuple[Request, GeneratorStates | None]] = {}

    def run(self, program: Program, images: Unread) -> Rendering | None:
        """None, with nothing drawn, where only the transform itself knows the answer."""
        rendering = self.attempt(program, images)
        if rendering is Status.NEEDS_PIXELS:
            loaded = [decoded(image) for image in images.load() if image is not None]
            rendering = self.attempt(program, Unread(loaded, images.load))
        return rendering if isinstance(rendering, Rendering) else None

    def attempt(self, program: Program, images: Unread) -> Rendering | Status:
        """Without Pillow's help."""
        return timed(CORE, self._attempt, program, images)

    def _attempt(self, program: Program, images: Unread) -> Rendering | Status:
        request, states = self._request(program)
        with self._lock if states else _NO_LOCK:
            if states and not states.take():
                return Status.DECLINED
            status = self._renderer.prepare(request, 0, images.inputs, images.edits)
            if status is not Status.DONE:
                return status
            if states:
                states.give()
        rendering = self._renderer.finish(request, 0)
        if states and not isinstance(rendering, Rendering):
            states.undo()
        return rendering

    def shape_of(self, program: Program, images: Unread) -> Shape | None:
        """Of the first input, from its header. The program must draw nothing."""
        status = self._renderer.prepare(self._request(program)[0], 0, images.inputs)
        return self._renderer.source_shape if status is Status.DONE else None

    def _request(self, program: Program) -> tuple[Request, GeneratorStates | None]:
        if id(program) not in self._requests:
            self._requests[id(program)] = _request_for(program)
        return self._requests[id(program)]


def _request_for(program: Program) -> tuple[Request, GeneratorStates | None]:
    """Moving the generators' states costs a third of a small call, so only those that draw do."""
    parts = parts_of(program.views)
    if all(
        (part.formula if isinstance(part, Number) else part.code) in _UNRANDOM for part in parts
    ):
        return Request(program, np.zeros((1, 3), np.uint32)), None
    states = GeneratorStates(1, program.draws_from)
    return Request(program, None, states), states
