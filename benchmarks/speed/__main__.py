"""Time hvd_data against a stock DataLoader and its peers, and print the table.

example: python -m benchmarks.speed jpeg cached --seconds 3 --no-peers
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from benchmarks.speed import memory, report
from benchmarks.speed.contest import STOCK, arena, contest, entrants, peer_entrants
from benchmarks.speed.corpus import Trees, default_corpus
from benchmarks.speed.ranks import horovodrun
from benchmarks.speed.rows import ROWS, Row
from hvd_data.cli.output import note
from hvd_data.runtime.resources import usable_cores

NAMES = [*(row.name for row in ROWS), "memory"]
PEERS_PYTHON = Path(__file__).resolve().parents[2] / ".venv-peers/bin/python"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--seconds", type=float, default=6, help="for each loader (default: 6)")
    parser.add_argument("--no-peers", action="store_true", help="leave out the peers")
    parser.add_argument("--alone", action="store_true", help="time only hvd_data, for tuning")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw an .svg or .png")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in NAMES]:
        parser.error(f"no row is called {unknown[0]!r}; choose from {', '.join(NAMES)}")
    if not arguments.seconds >= 0.1:
        parser.error(f"--seconds {arguments.seconds:g} is too short; give 0.1 or more")
    if not (default_corpus() / "photos").is_dir():
        parser.error(f"{default_corpus()} has no photos/; name a corpus in HVD_DATA_CORPUS")
    for file in filter(None, (arguments.json, arguments.chart)):
        file.parent.mkdir(parents=True, exist_ok=True)
    arguments.rows = arguments.rows or NAMES
    return arguments


def obstacle(row: Row) -> str | None:
    if row.name == "horovod" and not horovodrun():
        return "Horovod is not installed"
    if row.baseline == "pairs" and not find_spec("skimage"):
        return "scikit-image is not installed"
    if row.baseline == "pairs" and not (default_corpus() / "pairs").is_dir():
        return "the corpus has no pairs/"
    return None


def time_rows(rows: Sequence[Row], trees: Trees, arguments: argparse.Namespace) -> report.Result:
    results = {row: report.skipped(row, f"skipped: {obstacle(row)}") for row in rows}
    races: dict[str, list[Row]] = {}
    for row in (row for row in rows if not obstacle(row)):
        races.setdefault(row.baseline, []).append(row)
    if "pairs" in races:
        trees.add_pairs(default_corpus(), usable_cores())
    timings = {}
    for baseline, together in races.items():
        note(", ".join(row.name for row in together))
        field = list(entrants(together, trees))
        if arguments.alone:
            field = [entrant for entrant in field if entrant.name != STOCK]
        elif not arguments.no_peers:
            field += peer_entrants(together, trees, PEERS_PYTHON if PEERS_PYTHON.exists() else None)
        found = contest(field, arguments.seconds)
        for timing in found:
            name = timing.name + ("" if timing.workers is None else f" ({timing.workers} workers)")
            figures = f"{timing.rate:8.0f} images/s {timing.cpu_ms:7.3f} CPU ms an image"
            note(f"  {name:32} {timing.failure or figures}  {timing.notes.get('path', '')}")
        results.update({row: report.judge(row, found) for row in together})
        timings[baseline] = [asdict(timing) for timing in found]
    return {"rows": list(results.values()), "timings": timings}


def main() -> int:
    arguments = parse()
    if not (arguments.no_peers or arguments.alone or PEERS_PYTHON.exists()):
        note("Only torchvision v2 runs as a peer: `make bench-peers` installs the others.")
    results = {"machine": report.machine(), "seconds": arguments.seconds, "memory": []}
    with arena() as trees:
        results |= time_rows([row for row in ROWS if row.name in arguments.rows], trees, arguments)
        try:
            if "memory" in arguments.rows:
                note("memory")
                results["memory"] = memory.measure(trees, usable_cores())
        finally:  # Minutes of timings are not lost to a failure here.
            publish(results, arguments)
    return any(row.get("skipped", "").startswith("failed") for row in results["rows"])


def publish(results: report.Result, arguments: argparse.Namespace) -> None:
    print(report.markdown(results))
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    if arguments.chart:
        from benchmarks.speed.chart import draw

        draw(results, arguments.chart)


if __name__ == "__main__":
    sys.exit(main())
