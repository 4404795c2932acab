"""Choosing the engine of a pass."""

import dataclasses
import functools
import logging
from typing import Any

from hvd_data.datasets.composed.parts import check_parts
from hvd_data.engines.contract import Engine, ReadOptions
from hvd_data.engines.finishing import Finisher, fitted
from hvd_data.engines.general import GeneralEngine
from hvd_data.engines.native import NativeEngine, thread_count
from hvd_data.engines.reading import SampleReader
from hvd_data.native import core
from hvd_data.pipeline.explaining import explain
from hvd_data.pipeline.native_reading import NativeReading, staged_datasets
from hvd_data.pipeline.recognition import (
    SWITCHED_OFF,
    Hindrance,
    Recognition,
    hindrance_in_options,
    recognise_dataset,
)
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.vision.compiler.self_check import SelfChecks


class Router:
    """One per loader, asked at construction and before every pass: engines start lazily."""

    def __init__(self, reader: SampleReader, fast: bool | None) -> None:
        self._reader = reader
        self._fast = fast
        check_parts(reader.dataset)
        self._checks = SelfChecks()
        self._head = NativeReading(self._checks)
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
        fetch = self._reader.fetch
        if (
            self._fast is not False and any(staged_datasets(self._reader.dataset))
        ) or found.datasets:
            fetch = self._head.read
        purpose: Any = options, fetch
        if hindrance is None:
            parts = found.datasets.values()
            purpose = options, [(p.ingredients, p.program) for p in parts]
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
        _, hindrance = self._survey(options)
        workers = thread_count(options) if hindrance is None else options.num_workers
        return explain(self._reader.dataset, hindrance, workers, self._checks)

    def _survey(self, options: ReadOptions) -> tuple[Recognition, Hindrance | None]:
        """What the core can do, and what keeps it from doing everything."""
        if self._fast is False:
            return Recognition(), SWITCHED_OFF
        found = recognise_dataset(self._reader.dataset, self._checks)
        in_options = hindrance_in_options(options.collate_fn, options.worker_init_fn)
        return found, found.hindrance or in_options


@functools.cache
def _mention_a_missing_core() -> None:
    if (problem := core.problem()) is not None and is_first_rank():
        logging.getLogger("hvd_data").warning("hvd_data loads images slowly, since %s.", problem)
