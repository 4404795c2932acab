"""Computing a batch on a serving host."""

import contextlib
import io
import multiprocessing
import os
import pickle
import socket
import sys
from dataclasses import dataclass, replace
from typing import Any

import torch
from PIL import Image, ImageFile

from hvd_data.native.allocator import keep_freed_memory
from hvd_data.pipeline.as_bytes import fitted
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.diagnosis import blames_the_machine
from hvd_data.pipeline.executors import Executor
from hvd_data.pipeline.executors.service import answers, files
from hvd_data.pipeline.executors.service.lane import Lane
from hvd_data.pipeline.executors.threads import ThreadExecutor
from hvd_data.pipeline.executors.workers import WorkerExecutor
from hvd_data.pipeline.recognition import recognise_dataset
from hvd_data.service.access import ServiceError
from hvd_data.vision.compiler.self_check import SelfChecks


@dataclass(frozen=True)
class Surroundings:
    """What a forked worker would have inherited from the rank."""

    directory: str
    script_folder: str
    process_name: str  # which tells `hvd_data.init()` the rank
    dtype: torch.dtype
    most_pixels: int | None
    loads_truncated: bool

    def take_on(self) -> None:
        with contextlib.suppress(OSError):
            os.chdir(self.directory)
        if self.script_folder not in sys.path:  # for imports inside functions
            sys.path.append(self.script_folder)
        multiprocessing.current_process().name = self.process_name
        torch.set_default_dtype(self.dtype)
        torch.set_num_threads(1)
        Image.MAX_IMAGE_PIXELS = self.most_pixels
        ImageFile.LOAD_TRUNCATED_IMAGES = self.loads_truncated


class RemoteReader:
    """From a pickled record to the buffers of its answer."""

    def __init__(self, surroundings: Surroundings, pickled: bytes, is_fast: bool) -> None:
        self._surroundings = surroundings
        surroundings.take_on()
        keep_freed_memory()
        unpickler = pickle.Unpickler(io.BytesIO(pickled))
        (self._reader, options), self._classes = unpickler.load(), unpickler.load()
        executor: Executor | None = None
        if is_fast:
            found = recognise_dataset(self._reader.dataset, SelfChecks())
            if found.hindrance is not None:
                raise ServiceError(f"cannot take the job's fast path: {found.hindrance.reason}.")
            executor = ThreadExecutor(self._reader, fitted(found, options)[0], options)
        elif options.worker_init_fn is not None:  # which expects to be in one of torch's workers
            forking = replace(options, multiprocessing_context=multiprocessing.get_context("fork"))
            executor = WorkerExecutor(self._reader, forking)
        self._next: list[tuple[bool, Batch]] = []
        self._lane = None if executor is None else Lane(executor, self._pick)

    def __call__(self, request: Any) -> list[Any]:
        self._surroundings.take_on()
        host = socket.gethostname()
        try:
            batch = pickle.loads(request)
            with files.noting_opened() as paths:
                paths.update(() if batch.fetched else files.of_samples(self._reader.dataset, batch))
                batch = self._read(batch)
            report = answers.Report(host, files.stamps(paths))
            if batch.errors:
                report.failure = str(next(iter(batch.errors.values()))[0])
                return answers.packed(report)
            return answers.packed(report, batch.value, self._classes)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
            return (
                []
                if blames_the_machine(error)
                else answers.packed(answers.Report(host, [], failure))
            )

    def _pick(self) -> tuple[bool, Batch] | None:
        return self._next.pop() if self._next else None

    def _read(self, batch: Batch) -> Batch:
        if self._lane is None:
            result: Batch = self._reader.read(batch)
            return result
        self._next[:] = [(True, batch)]
        while True:
            is_ours, outcome = self._lane.advance()
            if isinstance(outcome, Exception):
                raise outcome
            if is_ours:
                return outcome
