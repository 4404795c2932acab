"""One race: starting its loaders, timing them in turns, and their CPU time."""

import math
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.corpus import Trees, default_corpus
from benchmarks.speed.lane import run
from benchmarks.speed.ranks import YIELDING
from hvd_data.cli.bench.race import Lane, LaneError, race
from hvd_data.cli.output import note
from hvd_data.runtime.resources import usable_cores

CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Entrant:
    name: str
    main: Callable[[Path], object]
    workers: int | None = None
    ranks: int = 1
    before_turn: Callable[[], object] | None = None  # outside the clock


@dataclass
class Timing:
    name: str
    workers: int | None
    rate: float = 0.0
    cpu_ms: float = 0.0  # for one image, over all the loader's processes
    serial_us: float = 0.0  # for one image, on the loop's own thread
    failure: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        name = self.name + ("" if self.workers is None else f" ({self.workers})")
        figures = f"{self.rate:8.0f} images/s, each {self.cpu_ms:7.3f} CPU ms"
        serial = f"{self.serial_us:6.1f} µs serial"
        path = self.notes.get("path", "").partition(",")[0]
        return f"{name:40} {self.failure or f'{figures}, {serial}  {path}'}"


@contextmanager
def arena() -> Iterator[Trees]:
    """Scratch trees of the corpus. They and the loaders go at the end, also on SIGTERM."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # With a GPU in sight the recipes would pin memory, which the baselines do not.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for setting in (YIELDING, "HOROVOD_CYCLE_TIME"):
        os.environ.pop(setting, None)
    for module in ("hvd_data.integrations.loader", "hvd_data.recipes"):
        import_module(module)  # Once here, not in every fork.
    with tempfile.TemporaryDirectory(prefix="hvd-data-bench-") as scratch:
        yield Trees(Path(scratch), default_corpus(), usable_cores())


def forked(build: Callable[..., Any], *arguments: object) -> Callable[[Path], None]:
    return lambda folder: run(build(*arguments), folder)


def executed(*command: object, **variables: str) -> Callable[[Path], None]:
    def main(folder: Path) -> None:
        os.chdir(CHECKOUT)
        words = [str(word) for word in (*command, folder)]
        os.execve(words[0], words, {**os.environ, **variables})

    return main


class _Lane(Lane):
    def __init__(self, entrant: Entrant) -> None:
        self._prepare = entrant.before_turn or (lambda: None)
        self._prepare()
        super().__init__(entrant.main, entrant.ranks)

    def take_turn(self, seconds: float) -> None:
        self._prepare()
        super().take_turn(seconds)

    @property
    def images(self) -> int:
        return self._images[-1] - self._images[0]


def contest(field: Sequence[Entrant], seconds: float) -> list[Timing]:
    """Race the entrants. One that fails is reported, with its output, and the rest go on."""
    timings: dict[Lane, Timing] = {}
    cpu_at_start: dict[Lane, tuple[float, float]] = {}  # of the lanes still in the race

    def retire(error: LaneError) -> None:
        print(error.lane.log(), file=sys.stderr)
        timings[error.lane].failure = str(error)
        cpu_at_start.pop(error.lane, None)
        error.lane.close()

    with ExitStack() as stack:
        for entrant in field:
            lane = stack.enter_context(closing(_Lane(entrant)))
            timings[lane] = Timing(entrant.name, entrant.workers)
            try:
                lane.warm_up()
                cpu_at_start[lane] = _cpu_seconds(lane.pid)
            except LaneError as error:
                retire(error)
        while True:
            note(f"  timing {len(cpu_at_start)} loaders for {seconds:g} s each")
            try:
                race(list(cpu_at_start), seconds, least_batches=4 * usable_cores())
                break
            except LaneError as error:
                retire(error)
        for lane, (total_before, serial_before) in cpu_at_start.items():
            timing = timings[lane]
            if lane.rate <= 0:
                timing.failure = "too few batches came; give it more --seconds"
                continue
            timing.rate, timing.notes = lane.rate, lane.notes[0]
            (total, serial), images = _cpu_seconds(lane.pid), lane.images
            timing.cpu_ms = 1e3 * (total - total_before) / images
            timing.serial_us = 1e6 * (serial - serial_before) / images
    return list(timings.values())


def _cpu_seconds(pid: int) -> tuple[float, float]:
    """Of the process with its descendants, and of its first thread."""
    parent = psutil.Process(pid)
    total = sum(sum(process.cpu_times()[:4]) for process in (parent, *parent.children(True)))
    # In nanoseconds. psutil's ticks of 10 ms are too coarse for this thread.
    counters = Path(f"/proc/{pid}/task/{pid}/schedstat")
    return total, int(counters.read_text().split()[0]) / 1e9 if counters.exists() else math.nan
