"""What Horovod's idle polling takes from the loader, and what each cure costs an allreduce.

example: python -m benchmarks.speed.polling --ranks 2
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.speed import ours, report
from benchmarks.speed.contest import Entrant, Timing, arena, contest, executed, forked
from benchmarks.speed.ranks import horovodrun, launch_command
from hvd_data.cli.bench.runner import Feed, run

ALONE = "One process, no Horovod"
SETTINGS = (
    "--mpi",
    "--mpi --cycle-time-ms 5",
    "--mpi --cycle-time-ms 20",
    "OMPI_MCA_mpi_yield_when_idle=1 --mpi",
    "--gloo",
    "--gloo --cycle-time-ms 5",
    "--gloo --cycle-time-ms 20",
)
_IDLE_SECONDS = 2
_ALLREDUCES = 30


def as_rank(root: str, folder: str) -> None:
    import horovod.torch as hvd
    import torch

    def allreduce_ms(steps: Iterable[object]) -> float:
        times = []
        for _ in zip(range(_ALLREDUCES), steps, strict=False):
            hvd.allreduce(torch.zeros(1), name="line up")
            began = time.perf_counter()
            hvd.allreduce(torch.zeros(256), name="timed")
            times.append(1000 * (time.perf_counter() - began))
        return statistics.median(times)

    hvd.init()
    notes = {"quiet_ms": allreduce_ms(range(_ALLREDUCES))}
    began = time.process_time()
    time.sleep(_IDLE_SECONDS)
    # Ranks differ: the one that wakes first spins until the last does.
    idle = torch.tensor([(time.process_time() - began) / _IDLE_SECONDS])
    notes["idle_cores"] = hvd.allreduce(idle, name="idle").item()
    loader = ours.crop_loader(Path(root))
    notes["busy_ms"] = allreduce_ms(loader)
    run(Feed(loader, notes=lambda: notes), Path(folder), hvd.rank())


def entrant(setting: str, ranks: int, root: Path) -> Entrant:
    variables = dict(word.split("=") for word in setting.split() if "=" in word)
    options = [word for word in setting.split() if "=" not in word]
    command = launch_command(ranks, "benchmarks.speed.polling", options)
    return Entrant(f"`{setting}`", executed(*command, "rank", root, **variables), ranks=ranks)


def cells(timing: Timing, alone: Timing) -> list[str]:
    if timing.failure:
        return [timing.name, "did not start", "", "", "", ""]
    figures = [
        format(timing.notes[key], form) if key in timing.notes else ""
        for key, form in (("idle_cores", ".2f"), ("quiet_ms", ".1f"), ("busy_ms", ".1f"))
    ]
    return [timing.name, f"{timing.rate:,.0f}", f"{timing.rate / alone.rate:.0%}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.polling", description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, help="(default: 2)")
    parser.add_argument("--seconds", type=float, default=5, help="for each setting (default: 5)")
    arguments = parser.parse_args()
    if not horovodrun():
        parser.error("Horovod is not installed; run hvd-data install-horovod")
    with arena() as trees:
        field = [Entrant(ALONE, forked(ours.crop, trees.photos))]
        field += [entrant(setting, arguments.ranks, trees.photos) for setting in SETTINGS]
        timings = contest(field, arguments.seconds)
    print(f"Measured with {arguments.ranks} ranks on {report.machine()}.\n")
    columns = ("Launch", "Images/s", "Of one process", "Cores an idle rank burns")
    columns += ("Allreduce, ms", "The same while loading")
    print(report.table(columns, [cells(timing, timings[0]) for timing in timings]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["rank"]:
        as_rank(*sys.argv[2:])
    else:
        main()
