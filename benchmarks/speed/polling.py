"""What Horovod's idle polling takes from the loader, with hvd_data's setting and with others.

example: python -m benchmarks.speed.polling --ranks 2
"""

import argparse
import statistics
import time
from collections.abc import Iterable
from pathlib import Path

import hvd_data
from benchmarks.speed import ours, report
from benchmarks.speed.contest import Entrant, Timing, arena, contest, executed, forked
from benchmarks.speed.ranks import YIELDING
from benchmarks.speed.starting import horovodrun, launch_command
from hvd_data.cli.bench.runner import Feed

ALONE = "One process, no Horovod"
SETTINGS = (
    "--mpi",
    f"{YIELDING}=0 --mpi",
    f"{YIELDING}=0 --mpi --cycle-time-ms 20",
    "--gloo",
)
_IDLE_SECONDS = 2
_ALLREDUCES = 30


def as_rank(root: Path) -> Feed:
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

    hvd_data.init()
    notes = {"quiet_ms": allreduce_ms(range(_ALLREDUCES))}
    began = time.process_time()
    time.sleep(_IDLE_SECONDS)
    # Ranks differ: the one that wakes first spins until the last does.
    idle = torch.tensor([(time.process_time() - began) / _IDLE_SECONDS])
    notes["idle_cores"] = hvd.allreduce(idle, name="idle").item()
    loader = ours.crop_loader(root)
    notes["busy_ms"] = allreduce_ms(loader)
    return Feed(loader, notes=notes.copy)


def entrant(setting: str, ranks: int, root: Path) -> Entrant:
    variables = dict(word.split("=") for word in setting.split() if "=" in word)
    options = [word for word in setting.split() if "=" not in word]
    command = *launch_command(ranks, options), "polling.as_rank", root
    return Entrant(f"`{setting}`", executed(*command, **variables), ranks=ranks)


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
    parser.add_argument("--seconds", type=float, default=4, help="for each setting (default: 4)")
    parser.add_argument("--page", type=Path, metavar="FILE", help="put the table into this page")
    arguments = parser.parse_args()
    if not horovodrun():
        parser.error("Horovod is not installed; run hvd-data install-horovod")
    with arena() as trees:
        field = [Entrant(ALONE, forked(ours.crop, trees.photos))]
        field += [entrant(setting, arguments.ranks, trees.photos) for setting in SETTINGS]
        timings = contest(field, arguments.seconds)
    columns = ("Launch", "Images/s", "Of one process", "Cores an idle rank burns")
    columns += ("Allreduce, ms", "The same while loading")
    table = report.table(columns, [cells(timing, timings[0]) for timing in timings])
    text = f"Measured with {arguments.ranks} ranks on {report.machine()}.\n\n{table}"
    print(text)
    if arguments.page:
        report.replace_section(arguments.page, "make bench-polling", text)


if __name__ == "__main__":
    main()
