"""The chain: plan, fetch, execute and collate, finish. Each stage is a generator of records."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from hvd_data.advice import advise
from hvd_data.native import core
from hvd_data.order.substitutes import Substitutes
from hvd_data.pipeline.as_bytes import Widening, fitted
from hvd_data.pipeline.batch import Batch, Batches
from hvd_data.pipeline.device import copied, pinned_batches
from hvd_data.pipeline.executors import Executor
from hvd_data.pipeline.executors.inline import InlineExecutor
from hvd_data.pipeline.executors.service.executor import Service
from hvd_data.pipeline.executors.threads import ThreadExecutor
from hvd_data.pipeline.executors.workers import WorkerExecutor
from hvd_data.pipeline.explaining import explain
from hvd_data.pipeline.fetch import Fetching, Lookahead
from hvd_data.pipeline.finish import finished
from hvd_data.pipeline.native_reading import NativeReading
from hvd_data.pipeline.options import Options
from hvd_data.pipeline.reading import Reader
from hvd_data.pipeline.recognition import (
    SWITCHED_OFF,
    Hindrance,
    Recognition,
    hindrance_in_options,
    recognise_dataset,
)
from hvd_data.runtime.deadline import TimedOut
from hvd_data.runtime.forking import broken_by_a_fork
from hvd_data.runtime.launcher import is_first_rank
from hvd_data.storage.fetching.pool import Meter
from hvd_data.vision.compiler.self_check import SelfChecks

Stage = Callable[[Iterator[Batch]], Batches]


class Chain:
    """One loader's. It keeps its executor, with its threads or workers, while that fits."""

    def __init__(self, dataset: Any, substitutes: Substitutes | None) -> None:
        self._dataset, self._substitutes = dataset, substitutes
        self._checks = SelfChecks()
        self._native = NativeReading(self._checks)
        self._built_for: Any = None
        self._executor: Executor
        self._widenings: list[Widening | None] = []
        self._has_advised = False
        self._service: Service | None = None

    def run(
        self,
        batches: Batches,
        upcoming: Iterator[Batch],
        options: Options,
        lookahead: Lookahead,
        meter: Meter,
    ) -> Batches:
        """From planned records to finished ones. `upcoming` is a guess at the next run's."""
        executor = self._executor_for(options)
        add_threads = executor.add_threads if isinstance(executor, ThreadExecutor) else None
        fetching = Fetching(self._dataset, options.timeout, meter, add_threads)
        execute: Callable[..., Batches] = executor.run
        if (service := self._service_for(options)) is not None:
            execute = partial(service.run, executor, self._reader, options)
        stages: list[Stage] = [
            partial(fetching.fetched, lookahead),
            # Nothing is fetched for a pass that may never come.
            partial(execute, upcoming=iter(()) if fetching.is_needed else upcoming),
            fetching.verified,
            *finishing_stages(options, self._widenings),
        ]
        yield from through(stages, batches)

    def check(self, options: Options) -> None:
        """Raise now what the first pass would."""
        if options.fast is None:
            _mention_a_missing_core()
        self._recognised(options)

    def explain(self, options: Options) -> str:
        text, service = self._explain_own_part(options), self._service_for(options)
        return text if service is None else f"{text} {service.explain()}"

    def _service_for(self, options: Options) -> Service | None:
        if options.service != (self._service and self._service.address):
            self._service = None if options.service is None else Service(options.service)
        return self._service

    def _explain_own_part(self, options: Options) -> str:
        hindrance = self._recognised(replace(options, fast=options.fast and None)).hindrance
        if hindrance is None:
            return explain(self._dataset, None, max(options.num_workers, 1), self._checks)
        reason = self._reason_against_workers(options)
        text = explain(self._dataset, hindrance, 0 if reason else options.num_workers, self._checks)
        return f"{text} {reason}" if reason else text

    def _executor_for(self, options: Options) -> Executor:
        found = self._recognised(options)
        self._native.look_again()
        if found.hindrance is not None and (reason := self._reason_against_workers(options)):
            options = replace(options, num_workers=0)
            if not self._has_advised and is_first_rank():
                self._has_advised = True
                advise(reason)
        purpose = options, None if found.hindrance else found.datasets
        if purpose != self._built_for:
            native = None if options.fast is False else self._native
            self._reader = reader = Reader(
                self._dataset,
                options.collate_fn,
                options.is_batched,
                options.max_errors,
                self._substitutes,
                native,
            )
            self._built_for, self._widenings = purpose, []
            if found.hindrance is None:
                found, self._widenings = fitted(found, options)
                self._executor = ThreadExecutor(reader, found, options)
            elif options.num_workers:
                self._executor = WorkerExecutor(reader, options)
            else:
                self._executor = InlineExecutor(reader, options.timeout)
        return self._executor

    def _recognised(self, options: Options) -> Recognition:
        if options.fast is False:
            return Recognition(hindrance=SWITCHED_OFF)
        found = recognise_dataset(self._dataset, self._checks)
        hindrance = found.hindrance or _hindrance_in(options)
        if hindrance is not None and options.fast:
            raise ValueError(
                f"fast=True, but the fast path cannot run: {hindrance.reason}. "
                f"{hindrance.cure or 'Change that.'} Or leave fast=None to take the general path."
            )
        return replace(found, hindrance=hindrance)

    def _reason_against_workers(self, options: Options) -> str | None:
        if options.workers_were_asked_for or not options.num_workers:
            return None
        if (held := broken_by_a_fork(self._dataset, options.collate_fn)) is None:
            return None
        return (
            f"The dataset holds a {held}, which a forked worker could not share, so the loop's "
            "own thread reads it. For speed, open it in each worker and pass num_workers=."
        )


def finishing_stages(options: Options, widenings: list[Widening | None]) -> list[Stage]:
    return [
        partial(pinned_batches, options.pin_memory),
        partial(copied, options.device, widenings),
        partial(finished, options),
    ]


def through(stages: list[Stage], batches: Iterator[Batch]) -> Batches:
    """Closing it closes every stage."""
    with contextlib.ExitStack() as stack:
        for stage in stages:
            batches = stack.enter_context(contextlib.closing(_in_turn(stage, batches)))
        yield from batches


def _hindrance_in(options: Options) -> Hindrance | None:
    if not options.is_batched:
        return Hindrance("batch_size=None gives single samples", "Pass a batch size.")
    return hindrance_in_options(options.collate_fn, options.worker_init_fn)


def _in_turn(stage: Stage, batches: Iterator[Batch]) -> Batches:
    """`stage(batches)`. It may read ahead, but an error comes only after the batches before it."""
    failures: list[BaseException] = []

    def until_one_fails() -> Iterator[Batch]:
        try:
            yield from batches
        except (Exception, TimedOut) as error:
            failures.append(error)

    yield from stage(until_one_fails())
    if failures:
        raise failures.pop()


@functools.cache
def _mention_a_missing_core() -> None:
    if (problem := core.problem()) is not None and is_first_rank():
        logging.getLogger("hvd_data").warning("hvd_data loads images slowly, since %s.", problem)
