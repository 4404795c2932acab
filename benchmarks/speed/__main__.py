"""Time hvd_data against a stock DataLoader and other loaders, and print the table.

example: python -m benchmarks.speed jpeg cached --seconds 2 --no-peers
"""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.speed import memory, report, starting
from benchmarks.speed.contenders import Contender
from benchmarks.speed.contest import arena, contest
from benchmarks.speed.corpus import Trees, default_corpus
from benchmarks.speed.rows import ROWS, Row
from benchmarks.speed.verdicts import Result, has_failed, judge, remarks
from hvd_data.cli.output import note

NAMES = [*(row.name for row in ROWS), "memory"]
_LONGER_IF_CLOSE = 2


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--seconds", type=float, default=3, help="for each loader (default: 3)")
    parser.add_argument("--no-peers", action="store_true", help="leave out the peers")
    parser.add_argument("--alone", action="store_true", help="time only hvd_data, for tuning")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in NAMES]:
        parser.error(f"no row is called {unknown[0]!r}; choose from {', '.join(NAMES)}")
    if not arguments.seconds >= 0.1:
        parser.error(f"--seconds {arguments.seconds:g} is too short; give 0.1 or more")
    if not (default_corpus() / "photos").is_dir():
        parser.error(f"{default_corpus()} has no photos/; name a corpus in HVD_DATA_CORPUS")
    if arguments.json:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.rows = arguments.rows or NAMES
    return arguments


def absentees(rows: Sequence[Row], arguments: argparse.Namespace) -> dict[Contender, str]:
    reasons = {}
    for row in rows:
        for contender in (row.ours, *row.targets):
            if reason := starting.obstacle(contender, default_corpus()):
                reasons[contender] = reason
            elif arguments.alone and contender is not row.ours:
                reasons[contender] = "--alone"
            elif arguments.no_peers and contender.caveat is not None:
                reasons[contender] = "--no-peers"
    return reasons


def time_together(rows: Sequence[Row], trees: Trees, arguments: argparse.Namespace) -> Result:
    note(", ".join(row.name for row in rows))
    began, absent = time.monotonic(), absentees(rows, arguments)
    running = [row for row in rows if row.ours not in absent]
    wanted = {one.name: one for row in running for one in (*row.targets, row.ours)}
    present = [contender for contender in wanted.values() if contender not in absent]
    field = [entrant for one in present for entrant in starting.entrants(one, trees)]
    is_close = not arguments.alone and any(row.is_close for row in running)
    timings = contest(field, arguments.seconds * (_LONGER_IF_CLOSE if is_close else 1))
    for timing in timings:
        note(f"  {timing}")
    note(f"  that took {time.monotonic() - began:.0f} s")
    judged = [judge(row, timings, absent) for row in rows]
    return {"rows": judged, "timings": list(map(asdict, timings))}


def main() -> int:
    arguments = parse()
    races: dict[str, list[Row]] = {}
    for row in (row for row in ROWS if row.name in arguments.rows):
        races.setdefault(row.race or row.name, []).append(row)
    results = {"machine": report.machine(), "seconds": arguments.seconds}
    results |= {"rows": [], "timings": {}, "memory": [], "peaks": []}
    with arena() as trees:
        try:
            for name, rows in races.items():
                found = time_together(rows, trees, arguments)
                results["rows"] += found["rows"]
                results["timings"][name] = found["timings"]
            if "memory" in arguments.rows:
                note("memory")
                results["memory"] = memory.measure(trees, trees.cores)
                results["peaks"] = memory.beside_stock(trees)
        finally:  # Minutes of timings are not lost to a failure or to Ctrl-C.
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=2) + "\n")
            print(report.markdown(results))
            for remark in remarks(results):
                note(remark)
    return any(map(has_failed, results["rows"]))


if __name__ == "__main__":
    sys.exit(main())
