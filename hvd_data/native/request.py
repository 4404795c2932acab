"""Asking the core for samples, with everything that its pointers lead to kept alive."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hvd_data.native import core
from hvd_data.native.core import Status
from hvd_data.native.generators import GeneratorStates
from hvd_data.native.inputs import AnyInputs, Integers
from hvd_data.native.memory import BatchMemory, plain_tensor
from hvd_data.native.ops import FixedOp
from hvd_data.native.program import Program, Shape
from hvd_data.native.seek_tables import seek_table_memory


class Request:
    """Slots that draw from `seeds`, (n, 3), or else go on from `states`.

    Slot `s` goes into row `rows[s]` of `outputs`, which the program's forms have laid out.
    """

    def __init__(
        self,
        program: Program,
        seeds: NDArray[np.uint32] | None,
        states: GeneratorStates | None = None,
        outputs: Sequence[torch.Tensor] = (),
        rows: Integers | None = None,
    ) -> None:
        self.program, self.states, self.outputs = program, states, outputs
        self.count = len(seeds) if seeds is not None else len(states.array) if states else 0
        self.rows = np.arange(self.count) if rows is None else np.ascontiguousarray(rows, np.int64)
        self.stamps, self.busy = np.zeros(self.count, np.uint64), np.zeros(self.count, np.bool_)
        self.inputs: Sequence[AnyInputs] = ()
        self._seeds = None if seeds is None else np.ascontiguousarray(seeds, np.uint32)
        types = core.declarations().types
        self._outputs = (types["Output"] * len(outputs))(
            *[(one.data_ptr(), one.nbytes // len(one), tuple(one.shape[-2:])) for one in outputs]
        )
        self._for_core = types["Request"](
            views=program.lowered.address,
            view_count=len(program.views),
            draws_from=program.draws_from,
            input_count=program.sources,
            count=self.count,
            seeds=None if self._seeds is None else self._seeds.ctypes.data,
            generators=None if states is None else states.array.ctypes.data,
            rows=self.rows.ctypes.data,
            outputs=ctypes.addressof(self._outputs),
            output_count=len(outputs),
            stamps=self.stamps.ctypes.data,
            busy=self.busy.ctypes.data,
        )
        self.address = ctypes.addressof(self._for_core)

    def read_from(self, inputs: Sequence[AnyInputs]) -> "Request":
        """Only while no thread works on it."""
        assert len(inputs) == self.program.sources
        self.inputs = inputs
        self._kept: list[Any] = []
        self._for_core.inputs = tuple(one.for_core(self._kept) for one in inputs)
        return self


@dataclass(frozen=True)
class Rendering:
    """One sample's outputs, and the shape of the image that they came from."""

    outputs: list[torch.Tensor]
    source: Shape
    in_batch: bool  # whether the outputs are a row of the request's

    @property
    def shapes(self) -> list[Shape]:
        return [(output.shape[-2], output.shape[-1]) for output in self.outputs]


class Renderer:
    """The core's working memory for one thread."""

    def __init__(self, memory: BatchMemory | None = None) -> None:
        """`memory` is for outputs that go into no batch."""
        self._allocate = plain_tensor if memory is None else memory.tensor
        self._core = library = core.library()
        self._given = (core.declarations().types["Inputs"] * 2)()
        seek_table_memory()
        self.address = core.owned_by(self, library.hvd_renderer_new(), library.hvd_renderer_free)

    def render(
        self, request: Request, slot: int, given: Sequence[AnyInputs] | None = None
    ) -> Rendering | Status:
        """A slot, from its inputs or from those `given`, into the request's outputs if it fits."""
        status = self.prepare(request, slot, given)
        return self.finish(request, slot) if status is Status.DONE else status

    def prepare(
        self,
        request: Request,
        slot: int,
        given: Sequence[AnyInputs] | None,
        edits: Sequence[FixedOp] = (),
    ) -> Status:
        """The first half of `render`: it opens the inputs, and makes the draws.

        `edits` are made to the first input given, before the program's own.
        """
        assert len(request.inputs if given is None else given) == request.program.sources
        self._kept: list[Any] = [edits]
        for place, one in enumerate(given or ()):
            self._given[place] = one.for_core(self._kept)
        if edits:
            ops = (core.declarations().types["Op"] * len(edits))(*[one.op for one in edits])
            self._kept.append(ops)
            self._given[0].edits = ctypes.addressof(ops), len(ops)
        self._sides = (ctypes.c_int64 * (2 + 2 * len(request.program.forms)))()
        arguments = self.address, request.address, slot, self._given if given else None, self._sides
        return Status(self._core.hvd_prepare(*arguments))

    @property
    def source_shape(self) -> Shape:
        """Of what was prepared last."""
        return self._sides[0], self._sides[1]

    def finish(self, request: Request, slot: int) -> Rendering | Status:
        source, *shapes = zip(self._sides[::2], self._sides[1::2], strict=True)
        in_batch = shapes == [output.shape[-2:] for output in request.outputs]
        if in_batch:
            outputs = [output[int(request.rows[slot])] for output in request.outputs]
        else:
            pairs = zip(request.program.forms, shapes, strict=True)
            outputs = [form.empty(self._allocate, shape) for form, shape in pairs]
        places = (ctypes.c_void_p * len(outputs))(*[output.data_ptr() for output in outputs])
        status = self._core.hvd_render(self.address, places)
        self._kept = []
        return Rendering(outputs, source, in_batch) if status == Status.DONE else Status(status)
