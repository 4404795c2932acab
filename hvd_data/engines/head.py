"""Running what is recognised of a dataset natively, inside the general path's workers."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

from hvd_data.datasets.composition import BAD_INDEX, shares
from hvd_data.datasets.ingredients import Ingredients
from hvd_data.engines.recognition import recognise_dataset
from hvd_data.native.program import Program
from hvd_data.vision.compiler.calls import Caller, Unread
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.stages import Stages


class NativeHead:
    """Stands for `dataset[index]`.

    Each worker looks at the dataset for itself, since a `worker_init_fn` may have changed it.
    """

    def __init__(self, checks: SelfChecks, fallback: Callable[[Any, int], Any]) -> None:
        self._checks, self._fallback = checks, fallback
        self.look_again()

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeHead, (self._checks, self._fallback)

    def look_again(self) -> None:
        self._own = threading.local()

    def __call__(self, dataset: Any, index: int) -> Any:
        own = self._own
        if getattr(own, "pid", None) != os.getpid():
            own.reader, own.pid = _Reader(dataset, self._checks), os.getpid()
        sample = own.reader.read(index)
        return self._fallback(dataset, index) if sample is None else sample


class _Reader:
    """One thread's."""

    def __init__(self, dataset: Any, checks: SelfChecks) -> None:
        self._dataset, self._checks = dataset, checks
        self._parts = recognise_dataset(dataset, checks).parts
        self._caller = Caller()
        self._stages: dict[int, Stages] = {}  # by the id of their dataset

    def read(self, index: int) -> tuple[Any, ...] | None:
        """None, before any draw, if the sample is the general path's."""
        try:
            (share,) = shares(self._dataset, np.array([index]))
            part = self._parts[id(share.dataset)]
            ingredients = part.ingredients
            indices = ingredients.locate(share.indices)
            inputs = [source.fetch(indices) for source in ingredients.sources]
        except BAD_INDEX:
            return None
        inner = int(indices[0])
        unread = Unread(inputs, cache(partial(ingredients.load, inner)))
        if part.pipeline is not None:
            program = part.pipeline.program
            if (rendering := self._caller.run(program, unread)) is None:
                return None
            return ingredients.sample(inner, program.result(rendering.outputs, rendering.source))
        if (key := id(share.dataset)) not in self._stages:
            self._stages[key] = Stages(ingredients.transform, self._caller, self._checks)
        arguments = [unread] if len(inputs) == 1 else self._image_and_mask(ingredients, unread)
        return ingredients.sample(inner, self._stages[key](*arguments))

    def _image_and_mask(self, ingredients: Ingredients, unread: Unread) -> Sequence[Any]:
        """What `unread.load` gives, which the core decodes faster than Pillow."""
        program = _decoding_program(ingredients.mask_dtype)
        rendering = self._caller.run(program, unread)
        return unread.load() if rendering is None else list(program.result(rendering.outputs))


@cache
def _decoding_program(mask_dtype: torch.dtype | None) -> Program:
    return recognise(v2.Identity(), 2, mask_dtype).program
