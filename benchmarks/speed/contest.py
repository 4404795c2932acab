"""One race: a baseline at each worker count, our rows that share it, and their peers."""

import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed import baselines, ours, peers
from benchmarks.speed.corpus import Trees, default_corpus
from benchmarks.speed.ranks import launch_command
from benchmarks.speed.rows import PEERS, Row
from hvd_data.cli.bench import runner
from hvd_data.cli.bench.race import Lane, LaneError, race, worker_counts
from hvd_data.cli.output import note
from hvd_data.runtime.resources import usable_cores

STOCK = "stock"
RANKS = 2
_CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Entrant:
    name: str
    main: Callable[[Path], object]
    workers: int | None = None
    ranks: int = 1


@dataclass
class Timing:
    name: str
    workers: int | None
    rate: float = 0.0
    cpu_ms: float = 0.0  # for one image, over all the loader's processes
    failure: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)


@contextmanager
def arena() -> Iterator[Trees]:
    """Scratch trees of the photographs. They and the loaders go at the end, also on SIGTERM."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    # With a GPU in sight the recipes would pin memory, which the baselines do not.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for module in ("hvd_data.loader", "hvd_data.recipes"):
        import_module(module)  # Once here, not in every fork.
    with tempfile.TemporaryDirectory(prefix="hvd-data-bench-") as scratch:
        trees = Trees(Path(scratch))
        trees.add_photos(default_corpus(), usable_cores())
        yield trees


def forked(build: Callable[..., Any], *arguments: object) -> Callable[[Path], None]:
    def main(folder: Path) -> None:
        built = build(*arguments)
        runner.run(built if isinstance(built, runner.Feed) else runner.Feed(built), folder)

    return main


def executed(*command: object, **variables: str) -> Callable[[Path], None]:
    def main(folder: Path) -> None:
        os.chdir(_CHECKOUT)
        words = [str(word) for word in (*command, folder)]
        os.execve(words[0], words, {**os.environ, **variables})

    return main


def entrants(rows: Sequence[Row], trees: Trees) -> Iterator[Entrant]:
    """The baseline that `rows` share, and ours for each."""
    cores = usable_cores()
    if rows[0].name == "horovod":
        launch = partial(executed, *launch_command(RANKS, "benchmarks.speed.ranks"))
        for workers in sorted({0, *worker_counts(max(cores // RANKS, 1))}):
            if workers or cores <= RANKS:
                yield Entrant(STOCK, launch(STOCK, trees.photos, workers), workers, RANKS)
        yield Entrant("horovod", launch("ours", trees.photos, 0), ranks=RANKS)
        return
    root = trees.pairs if rows[0].baseline == "pairs" else trees.photos
    for workers in worker_counts(cores):
        yield Entrant(STOCK, forked(getattr(baselines, rows[0].baseline), root, workers), workers)
    for row in rows:
        yield Entrant(row.name, forked(getattr(ours, row.ours), root))


def peer_entrants(rows: Sequence[Row], trees: Trees, python: Path | None) -> Iterator[Entrant]:
    """The peers of `rows`: those that `python` runs, and torchvision's."""
    cores = usable_cores()
    for peer in (peer for peer in PEERS if peer.row in {row.name for row in rows}):
        root = trees.distinct_photos if peer.converts else trees.photos
        if peer.name == "torchvision_v2":
            for workers in worker_counts(cores):
                yield Entrant(peer.name, forked(peers.torchvision_v2, root, workers), workers)
        elif python is not None:
            for workers in (cores, 2 * cores) if peer.tunable else (cores,):
                main = executed(python, "-m", peers.__name__, peer.name, root, workers)
                yield Entrant(peer.name, main, workers)


def contest(field: Sequence[Entrant], seconds: float) -> list[Timing]:
    """Race the entrants. One that fails is reported, with its output, and the rest go on."""
    timings: dict[Lane, Timing] = {}
    cpu_at_start: dict[Lane, float] = {}  # of the lanes still in the race

    def retire(error: LaneError) -> None:
        print(error.lane.log(), file=sys.stderr)
        timings[error.lane].failure = str(error)
        cpu_at_start.pop(error.lane, None)
        error.lane.close()

    with ExitStack() as stack:
        for entrant in field:
            lane = stack.enter_context(closing(Lane(entrant.main, entrant.ranks)))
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
        for lane, before in cpu_at_start.items():
            timing = timings[lane]
            if lane.rate <= 0:
                timing.failure = "too few batches came; give it more --seconds"
                continue
            timing.rate, timing.notes = lane.rate, lane.notes[0]
            timing.cpu_ms = 1000 * (_cpu_seconds(lane.pid) - before) / (lane.rate * lane.seconds)
    return list(timings.values())


def _cpu_seconds(pid: int) -> float:
    parent = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:4]) for process in (parent, *parent.children(True)))
