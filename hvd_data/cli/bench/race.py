"""Timing loaders against each other on the same cores.

Each loader runs flat out in a process group of its own, and all groups but one are frozen with
SIGSTOP. A loader can therefore neither prefetch outside its own clock nor take CPU from a rival,
and short turns spread the machine's drift evenly over all of them.
"""

import json
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hvd_data.cli.bench import runner

TURN_SECONDS = 0.5
_POLL_SECONDS = 0.02
_START_SECONDS = 300
_EXIT_SECONDS = 10
_LONGEST_OVERTIME = 10  # times the length asked for


class LaneError(RuntimeError):
    """A timed loader ended or never began. The text is its last line of output."""

    def __init__(self, lane: "Lane", reason: str) -> None:
        super().__init__(reason)
        self.lane = lane


class Lane:
    """One loader, frozen between its turns.

    `main(folder)` runs in a fork, and ends in `runner.run`, there or in `ranks` other processes.
    """

    def __init__(self, main: Callable[[Path], object], ranks: int = 1) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="hvd-data-lane-")
        self._folder = Path(self._scratch.name)
        self._ranks = range(ranks)
        (self._folder / runner.COUNTERS).write_bytes(bytes(8 * runner.images_slot(ranks)))
        self._counters = runner.open_counters(self._folder)
        self._counters[runner.REFEREE] = os.getpid()
        self._process = multiprocessing.get_context("fork").Process(
            target=_enter, args=(main, self._folder)
        )
        self._process.start()
        assert self._process.pid is not None
        self.pid = self._process.pid
        self._groups = {self.pid}
        self._times: list[float] = []
        self._images: list[int] = []
        self._batches_at_start = 0
        self.notes: list[dict[str, Any]] = []
        self.seconds = 0.0

    def warm_up(self) -> None:
        """Wait for the first batches, let the loader settle, and freeze it."""
        deadline = time.monotonic() + _START_SECONDS
        files = [runner.ready_file(self._folder, rank) for rank in self._ranks]
        while not all(file.exists() for file in files):
            if time.monotonic() > deadline:
                raise LaneError(self, f"no batch in {_START_SECONDS} s")
            self._pause()
        self.notes = [json.loads(file.read_text()) for file in files]
        self._groups |= {note.pop("group") for note in self.notes}
        time.sleep(TURN_SECONDS)
        self._signal(signal.SIGSTOP)
        self._batches_at_start = self._total(runner.batches_slot)

    def take_turn(self, seconds: float) -> None:
        began = time.perf_counter()
        self._signal(signal.SIGCONT)
        while (elapsed := time.perf_counter() - began) < seconds:
            self._times.append(self.seconds + elapsed)
            self._images.append(self._total(runner.images_slot))
            self._pause()
        self._signal(signal.SIGSTOP)
        self.seconds += time.perf_counter() - began

    @property
    def batches(self) -> int:
        return self._total(runner.batches_slot) - self._batches_at_start

    @property
    def rate(self) -> float:
        """Images a second: a fitted slope, as workers deliver in bursts that skew a quotient."""
        return statistics.linear_regression(self._times, self._images).slope

    def log(self) -> str:
        with suppress(FileNotFoundError):
            return (self._folder / "log").read_text(errors="replace")
        return ""

    def close(self) -> None:
        # Asked first, since a killed loader would leave its shared memory behind.
        self._counters[runner.REFEREE] = 0
        self._signal(signal.SIGCONT)
        deadline = time.monotonic() + (_EXIT_SECONDS if self.notes else 0)
        while self._process.is_alive() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._signal(signal.SIGKILL)
        self._process.kill()
        self._process.join()
        self._groups.clear()
        self._scratch.cleanup()

    def _total(self, slot: Callable[[int], int]) -> int:
        return sum(self._counters[slot(rank)] for rank in self._ranks)

    def _signal(self, number: signal.Signals) -> None:
        for group in self._groups:
            with suppress(ProcessLookupError):
                os.killpg(group, number)

    def _pause(self) -> None:
        if not self._process.is_alive():
            lines = self.log().strip().splitlines() or [f"exit status {self._process.exitcode}"]
            raise LaneError(self, lines[-1])
        time.sleep(_POLL_SECONDS)


def _enter(main: Callable[[Path], object], folder: Path) -> None:
    # Still in the referee's session: if the referee is killed, the kernel hangs up a frozen group.
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr = (folder / "log").open("w", buffering=1)
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    main(folder)


def race(
    lanes: Sequence[Lane],
    seconds: float,
    least_batches: int = 0,
    on_round: Callable[[int], object] = lambda done: None,
) -> None:
    """Give each lane `seconds` in turns, and all of them more while one is short of batches."""
    order = list(lanes)
    turn = min(TURN_SECONDS, seconds)
    rounds = round(seconds / turn)
    for done in range(rounds * _LONGEST_OVERTIME):
        if done >= rounds and all(lane.batches >= least_batches for lane in lanes):
            return
        for lane in order:
            lane.take_turn(turn)
        order.reverse()
        on_round(done + 1)


def worker_counts(cores: int) -> list[int]:
    """The counts among which a stock DataLoader's best lies."""
    counts = {cores, cores + (cores + 1) // 2, 2 * cores}
    if cores >= 8:  # Half of them may be hyperthreads.
        counts.add(cores // 2)
    return sorted(counts)
