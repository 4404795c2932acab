"""Choosing the engine of a pass."""

import dataclasses
import functools
import logging
from typing import Any

from PIL import Image
from torch.utils.data import default_collate

from hvd_data.datasets.numbering import warn_of_differing_depths, warn_of_differing_numbers
from hvd_data.engines.contract import Engine, ReadOptions
from hvd_data.engines.finishing import Finisher, fitted
from hvd_data.engines.general import GeneralEngine
from hvd_data.engines.head import NativeHead
from hvd_data.engines.native import NativeEngine, thread_count
from hvd_data.engines.oversize import advice_on_size
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.recognition import Hindrance, Recognition, recognise_dataset
from hvd_data.native import core
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.vision.compiler.self_check import SelfChecks
from hvd_data.vision.compiler.stages import described


class Router:
    """One per loader, asked at construction and before every pass: engines start lazily."""

    def __init__(self, reader: SampleReader, fast: bool | None) -> None:
        self._reader = reader
        self._fast = fast
        warn_of_differing_numbers(reader.dataset)
        warn_of_differing_depths(reader.dataset)
        self._checks = SelfChecks()
        self._head = NativeHead(self._checks, reader.fetch)
        self._chosen: tuple[Any, tuple[Engine, Finisher]] | None = None
        if fast is None:
            _mention_a_missing_core()

    def choose(self, options: ReadOptions) -> tuple[Engine, Finisher]:
        found, hindrance = self._survey(options)
        if hindrance is not None and self._fast:
            raise ValueError(
                f"fast=True, but the fast path cannot run: {hindrance.reason}. "
                f"{hindrance.cure or 'Change that.'} Or leave fast=None to take the general path."
            )
        self._head.look_again()
        fetch = self._head if found.parts else self._reader.fetch
        purpose: Any = options, fetch
        if hindrance is None:
            parts = found.parts.values()
            purpose = options, [(p.ingredients, p.pipeline and p.pipeline.program) for p in parts]
        # An engine is kept for as long as it fits, and with it its threads or persistent workers.
        if self._chosen is None or self._chosen[0] != purpose:
            if hindrance is None:
                found, widenings = fitted(found, options.finishing)
                engine: Engine = NativeEngine(self._reader, found, options)
            else:
                widenings = []
                engine = GeneralEngine(dataclasses.replace(self._reader, fetch=fetch), options)
            self._chosen = purpose, (engine, Finisher(options, widenings))
        return self._chosen[1]

    def explain(self, options: ReadOptions) -> str:
        return f"{self._path(options)} {advice_on_size(self._reader.dataset)}".rstrip()

    def _path(self, options: ReadOptions) -> str:
        found, hindrance = self._survey(options)
        if hindrance is None:
            threads = _count(thread_count(options), "thread")
            return f"Fast path, with {threads}. {described(found.plan)}"
        path = "General path with a native head" if found.parts else "General path"
        start = f"{path}, with {_count(options.num_workers, 'worker')}: {hindrance.reason}."
        plan = described(found.plan) if found.parts else ""
        return " ".join(filter(None, [start, plan, hindrance.cure]))

    def _survey(self, options: ReadOptions) -> tuple[Recognition, Hindrance | None]:
        """What the core can do, and what keeps it from doing everything."""
        if self._fast is False:
            return Recognition(), Hindrance("fast=False")
        found = recognise_dataset(self._reader.dataset, self._checks)
        return found, found.hindrance or _hindrance_to_threads(found, options)


def _hindrance_to_threads(found: Recognition, options: ReadOptions) -> Hindrance | None:
    if options.collate_fn is not default_collate:
        cure = "If it only changes the collated batch, pass that change as batch_transform=."
        return Hindrance("there is a collate_fn", cure)
    if options.worker_init_fn is not None:
        cure = "If it only seeds the workers, remove it: the loader seeds each sample."
        return Hindrance("there is a worker_init_fn", cure)
    results = set()
    for part in found.parts.values():
        assert part.pipeline is not None
        program = part.pipeline.program
        if any(form.kind is Image.Image for form in program.forms):
            return Hindrance("the transform does not end in a tensor", "Add ToTensor() to it.")
        forms = tuple((form.dtype, form.channels) for form in program.forms)
        results.add((forms, program.layout, type(part.ingredients).leading))
    if len(results) > 1:
        cure = "End their transforms with the same conversion."
        return Hindrance("the parts of the ConcatDataset give different types", cure)
    return None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@functools.cache
def _mention_a_missing_core() -> None:
    if (problem := core.problem()) is not None and is_first_rank():
        logging.getLogger("hvd_data").warning("hvd_data loads images slowly, since %s.", problem)
