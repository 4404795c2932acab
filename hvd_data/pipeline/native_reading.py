"""Reading a dataset's samples in Python, with the core doing what it can of each."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info
from torchvision.transforms import v2

from hvd_data.datasets.composed.walk import BAD_INDEX, ingredients_of, innermost_datasets, shares
from hvd_data.datasets.ingredients import Ingredients, OwnDataset
from hvd_data.native import core
from hvd_data.native.allocator import keep_freed_memory
from hvd_data.native.memory import BatchMemory
from hvd_data.native.program import Program
from hvd_data.pipeline.recognition import recognise_dataset
from hvd_data.vision.compiler.calls import ProgramRunner, Unread
from hvd_data.vision.compiler.deferred.opening import opening_deferred
from hvd_data.vision.compiler.held import HeldTransforms, transforms_in
from hvd_data.vision.compiler.pipelines import recognise
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.stages import Stages


class NativeReading:
    """Stands for `dataset[index]`, within `reading`. It pickles.

    Each worker looks at the dataset for itself, since a `worker_init_fn` may have changed it.
    """

    def __init__(self, checks: SelfChecks | None = None) -> None:
        self._checks = checks or SelfChecks()
        self.look_again()

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeReading, ()

    def look_again(self) -> None:
        """Before each pass, since transforms may change between passes."""
        self._own = threading.local()

    @contextmanager
    def reading(self, dataset: Any) -> Iterator[None]:
        """Around the reading and collating of one batch. It leaves no trace on the dataset."""
        if core.problem() is not None:
            yield
            return
        with opening_deferred(), self._reader(dataset).held.compiled():
            yield

    def read(self, dataset: Any, index: Any) -> Any:
        if core.problem() is not None or not isinstance(index, int | np.integer):
            return dataset[index]
        sample = self._reader(dataset).read(int(index))
        return dataset[index] if sample is None else sample

    def has_work(self, dataset: Any) -> bool:
        """Whether the core decodes or transforms anything for this dataset."""
        return core.problem() is None and self._reader(dataset).has_work

    def _reader(self, dataset: Any) -> "_Reader":
        own = self._own
        if getattr(own, "pid", None) != os.getpid():
            own.reader, own.pid = _Reader(dataset, self._checks), os.getpid()
        reader: _Reader = own.reader
        return reader


class _Reader:
    """One thread's."""

    def __init__(self, dataset: Any, checks: SelfChecks) -> None:
        self._dataset, self._checks = dataset, checks
        whole = recognise_dataset(dataset, checks).datasets
        self._whole = {key: one for key, one in whole.items() if not one.has_own_generators}
        self._ingredients = dict(staged_datasets(dataset))
        self._ingredients |= {key: one.ingredients for key, one in self._whole.items()}
        # In a worker, the C library's allocator reuses memory of any size.
        is_worker = get_worker_info() is not None and keep_freed_memory()
        self._runner = ProgramRunner(memory=None if is_worker else BatchMemory())
        self._stages: dict[int, Stages] = {}  # by the id of their dataset
        self.held = HeldTransforms(dataset, self._runner, checks)
        self.has_work = bool(self._ingredients or transforms_in(dataset))

    def read(self, index: int) -> tuple[Any, ...] | None:
        """None, before any draw, if the sample is the general path's."""
        if not self._ingredients:
            return None
        try:
            (share,) = shares(self._dataset, np.array([index]))
            ingredients = self._ingredients[key := id(share.dataset)]
            indices = ingredients.locate(share.indices)
            inputs = [source.fetch(indices) for source in ingredients.sources]
        except BAD_INDEX:
            return None
        inner = int(indices[0])
        unread = Unread(inputs, cache(partial(ingredients.load, inner)))
        if key in self._whole:
            program = self._whole[key].program
            try:
                rendering = self._runner.run(program, unread)
            except OSError:  # the dataset may have its own answer to a bad file
                return None
            if rendering is None:
                return None
            return ingredients.sample(inner, program.result(rendering.outputs, rendering.source))
        if key not in self._stages:
            self._stages[key] = Stages(ingredients.transform, self._runner, self._checks)
        arguments = [unread] if len(inputs) == 1 else self._image_and_mask(ingredients, unread)
        return ingredients.sample(inner, self._stages[key](*arguments))

    def _image_and_mask(self, ingredients: Ingredients, unread: Unread) -> Sequence[Any]:
        """What `unread.load` gives, which the core decodes faster than Pillow."""
        program = _decoding_program(ingredients.mask_dtype)
        rendering = self._runner.run(program, unread)
        return unread.load() if rendering is None else list(program.result(rendering.outputs))


def staged_datasets(dataset: Any) -> Iterator[tuple[int, Ingredients]]:
    """By id, this package's innermost datasets. The core decodes their files for any transform."""
    for inner in innermost_datasets(dataset):
        found = ingredients_of(inner) if isinstance(inner, OwnDataset) else ""
        if isinstance(found, str) or found.transform is None:
            continue
        if len(found.sources) == 1 or found.mask_dtype is not None:
            yield id(inner), found


@cache
def _decoding_program(mask_dtype: torch.dtype | None) -> Program:
    return recognise(v2.Identity(), 2, mask_dtype).program
