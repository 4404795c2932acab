"""Choosing the engine of a pass."""

import dataclasses
import functools
import logging
from typing import Any

from PIL import Image
from torch.utils.data import default_collate

from hvd_data.compiler.chains import name_of
from hvd_data.engines.contract import Engine, ReadOptions
from hvd_data.engines.general import GeneralEngine
from hvd_data.engines.head import NativeHead
from hvd_data.engines.native import NativeEngine, thread_count
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.recognition import Recogniser, Recognition
from hvd_data.native import core
from hvd_data.runtime.launcher import is_first_rank


class Router:
    """One per loader, asked at construction and before every pass: engines start lazily."""

    def __init__(self, reader: SampleReader, fast: bool | None) -> None:
        self._reader = reader
        self._fast = fast
        self._recogniser = Recogniser()
        self._head = NativeHead(self._recogniser, reader.fetch)
        self._chosen: tuple[Any, Engine] | None = None
        if fast is None:
            _mention_a_missing_core()

    def engine(self, options: ReadOptions) -> Engine:
        found, obstacle = self._survey(options)
        if obstacle is not None and self._fast:
            raise ValueError(
                f"fast=True, but the fast path cannot run: {obstacle}. Change that, or leave "
                "fast=None to take the general path."
            )
        self._head.look_again()
        # An engine is kept for as long as it fits, and with it its threads or persistent workers.
        if found is not None and obstacle is None:
            purpose: Any = options, found.origin, found.pipeline.program
            engine: Engine = NativeEngine(self._reader, found, options)
        else:
            fetch = self._reader.fetch if found is None else self._head
            purpose = options, fetch
            engine = GeneralEngine(dataclasses.replace(self._reader, fetch=fetch), options)
        if self._chosen is None or self._chosen[0] != purpose:
            self._chosen = purpose, engine
        return self._chosen[1]

    def explain(self, options: ReadOptions) -> str:
        found, obstacle = self._survey(options)
        workers = _count(options.num_workers, "worker")
        if found is None:
            return f"General path, with {workers}: {obstacle}."
        native = f"compiled core ({core.features()}) runs {found.pipeline.summary}"
        if obstacle is None:
            return f"Fast path, with {_count(thread_count(options), 'thread')}. The {native}."
        tail = ", ".join(map(name_of, found.pipeline.tail))
        rest = f"; then come {tail}" if tail else ""
        return f"General path with a native head, with {workers}: {obstacle}. The {native}{rest}."

    def _survey(self, options: ReadOptions) -> tuple[Recognition | None, str | None]:
        """What the core can do, if anything, and what keeps it from doing everything."""
        if self._fast is False:
            return None, "fast=False"
        found = self._recogniser.recognise(self._reader.dataset)
        if isinstance(found, str):
            return None, found
        if found.pipeline.obstacle is not None:
            return found, found.pipeline.obstacle
        if options.collate_fn is not default_collate:
            return found, "there is a collate_fn"
        if options.worker_init_fn is not None:
            return found, "there is a worker_init_fn"
        if any(form.kind is Image.Image for form in found.pipeline.program.forms):
            return found, "the transform does not end in a tensor"
        return found, None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@functools.cache
def _mention_a_missing_core() -> None:
    if (problem := core.problem()) is not None and is_first_rank():
        logging.getLogger("hvd_data").warning("hvd_data loads images slowly, since %s.", problem)
