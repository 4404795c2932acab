"""Put the figures of runs into docs/speed.md and its chart. A later run's rows win.

example: python -m benchmarks.speed.publish build/speed.json build/speed-rows.json
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed import chart, report
from benchmarks.speed.contest import CHECKOUT
from benchmarks.speed.rows import ROWS
from benchmarks.speed.verdicts import Result


def merged(runs: Sequence[Result]) -> Result:
    if len(machines := {run["machine"] for run in runs}) > 1:
        raise SystemExit(f"these runs are from different machines: {' and '.join(machines)}")
    rows = {row["name"]: row for run in runs for row in run["rows"]}
    with_memory = next((run for run in reversed(runs) if run["memory"]), runs[0])
    return {
        "machine": runs[0]["machine"],
        "seconds": min(run["seconds"] for run in runs),
        "rows": [rows[row.name] for row in ROWS if row.name in rows],
        "memory": with_memory["memory"],
        "peaks": with_memory["peaks"],
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.publish", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--docs", type=Path, default=CHECKOUT / "docs", metavar="FOLDER")
    arguments = parser.parse_args()
    results = merged([json.loads(file.read_text()) for file in arguments.files])
    chart.draw(results, arguments.docs / "speed.svg")
    report.replace_section(arguments.docs / "speed.md", "make bench", report.markdown(results))


if __name__ == "__main__":
    main()
