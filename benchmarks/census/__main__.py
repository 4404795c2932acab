"""Time each set-up unchanged and after its edits, and print the table of docs/set-ups.md.

example: python -m benchmarks.census dino moco --seconds 1
"""

import argparse
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import hvd_data
from benchmarks.census.forms import SET_UPS, SetUp, innermost, path_of
from benchmarks.speed import report
from benchmarks.speed.contest import Entrant, Timing, arena, contest, forked
from benchmarks.speed.corpus import SOURCES, Trees, default_corpus
from hvd_data.cli.bench.runner import Feed
from hvd_data.cli.output import note

_COLUMNS = ("Set-up", "Stock, images/s", "Gain", "Path", "Edits", "Gain after them", "Path")


def parse() -> argparse.Namespace:
    names = [set_up.name for set_up in SET_UPS]
    parser = argparse.ArgumentParser("python -m benchmarks.census", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(names)}")
    parser.add_argument("--seconds", type=float, default=2, help="for each form (default: 2)")
    parser.add_argument("--page", type=Path, metavar="FILE", help="put the table into this page")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in names]:
        parser.error(f"no set-up is called {unknown[0]!r}; choose from {', '.join(names)}")
    if not arguments.seconds >= 0.1:
        parser.error(f"--seconds {arguments.seconds:g} is too short; give 0.1 or more")
    for folder in ("photos", SOURCES["cifar"]):
        if not (default_corpus() / folder).is_dir():
            parser.error(f"{default_corpus()} has no {folder}/; name a corpus in HVD_DATA_CORPUS")
    arguments.names = arguments.names or names
    return arguments


def feed(script: dict[str, Any], root: Path, workers: int) -> Feed:
    loader = script["loader"](root, workers)
    notes = {"path": path_of(loader)} if isinstance(innermost(loader), hvd_data.Loader) else {}
    return Feed(counted(loader), notes=notes.copy)


def counted(loader: Any) -> Iterator[Any]:
    """The race counts the rows of a stack of images, which not every batch here has."""
    stack = np.empty((innermost(loader).batch_size, 0, 0, 0))
    while True:
        for _ in loader:
            yield stack


def measure(set_up: SetUp, trees: Trees, seconds: float) -> list[Timing]:
    root = getattr(trees, set_up.files)
    # Run here, so that their imports are paid for once.
    scripts = {"stock": set_up.script(False), "unchanged": set_up.script(False, hvd_data.Loader)}
    if set_up.changes:
        scripts["edited"] = set_up.script(True, hvd_data.Loader)
    field = [Entrant(name, forked(feed, one, root, trees.cores)) for name, one in scripts.items()]
    return contest(field, seconds)


def cells(
    set_up: SetUp, stock: Timing, unchanged: Timing, edited: Timing | None = None
) -> list[str]:
    def gain_and_path(ours: Timing) -> list[str]:
        if failure := stock.failure or ours.failure:
            return [f"failed: {failure}", ""]
        return [f"{gain_of(stock, ours):.2f}x", ours.notes["path"]]

    title = f"[{set_up.title}](../benchmarks/census/set_ups/{set_up.file.name})"
    lines = "<br>".join(set_up.changes).replace("|", r"\|")
    if set_up.difference:
        lines += f"<br>Other samples: {set_up.difference}"
    after = gain_and_path(edited) if edited else ["", ""]
    return [title, f"{stock.rate:,.0f}", *gain_and_path(unchanged), lines, *after]


def gain_of(stock: Timing, ours: Timing) -> float:
    return 0 if stock.failure or ours.failure else ours.rate / stock.rate


def markdown(timings: dict[SetUp, list[Timing]], seconds: float) -> str:
    unchanged = {set_up: gain_of(*found[:2]) for set_up, found in timings.items()}
    edited = [gain_of(found[0], found[-1]) for found in timings.values()]
    ranked = sorted(timings, key=lambda set_up: -unchanged[set_up])
    lines = [_COLUMNS, ["---"] * len(_COLUMNS), *(cells(one, *timings[one]) for one in ranked)]
    return (
        f"**Over these {len(timings)} set-ups, the median gain is "
        f"{statistics.median(unchanged.values()):.1f} times unchanged, and "
        f"{statistics.median(edited):.1f} times after the edits.** "
        f"Measured on {report.machine()}; at least {seconds:g} s for each form.\n\n"
    ) + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> int:
    arguments, timings = parse(), {}
    with arena() as trees:
        for set_up in (set_up for set_up in SET_UPS if set_up.name in arguments.names):
            note(set_up.name)
            timings[set_up] = measure(set_up, trees, arguments.seconds)
            for timing in timings[set_up]:
                note(f"  {timing}")
    print(text := markdown(timings, arguments.seconds))
    if arguments.page:
        report.replace_section(arguments.page, "make bench-census", text)
    return any(timing.failure for found in timings.values() for timing in found)


if __name__ == "__main__":
    sys.exit(main())
