"""From a run's results to the Markdown of docs/speed.md."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.verdicts import Result
from hvd_data.runtime.resources import usable_cores

_COMPARISON = ("Its images/s (workers)", "Ratio")
_CAPTIONS = {
    "Against other loaders": (
        "The ratio is again hvd_data's rate divided by the other's. Some of them do less work, as\n"
        "the last column says. [The other loaders](#the-other-loaders) has their settings."
    ),
    "CPU time": (
        "Serial time is that of the training loop's own thread, which more cores cannot share. It\n"
        "sets the highest rate that one process can reach on any number of such cores. It is\n"
        "spent once for each batch, so larger batches lower it."
    ),
    "Peak memory": "The same script runs under each loader, [with as many workers](#memory).",
    "Growth of memory": "This is hvd_data's memory as the epochs pass, and as the dataset grows.",
}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "torchvision", "Pillow"))
    return (
        f"{usable_cores()} cores of {models[0] if models else os.uname().machine}, "
        f"Python {platform.python_version()}, {libraries}"
    )


def markdown(results: Result) -> str:
    """A comparison that gave no ratio is left out."""
    main, peers = [], []
    for row in results["rows"]:
        lead, work = [row["work"], _rate(row["ours"])], row["work"]
        for other in (one for one in row["against"] if "ratio" in one):
            cells = [other["label"], _rate(other), f"{other['ratio']:.2f}x"]
            if other["caveat"] is None:
                main.append([*lead, *cells])
                lead = ["", ""]
            else:
                peers.append([work, *cells, other["caveat"]])
                work = ""
    serial = [row for row in results["rows"] if row["shows_serial_time"] and "rate" in row["ours"]]
    tables = {
        "Against a stock loader": table(
            ("Work", "hvd_data, images/s", "Against", *_COMPARISON), main
        ),
        "Against other loaders": table(
            ("Work", "Against", *_COMPARISON, "How its work differs"), peers
        ),
        "CPU time": table(
            ("Work", "CPU time an image, µs", "Of that, serial", "Highest rate, images/s"),
            [_serial_cells(row) for row in serial],
        ),
        "Peak memory": table(
            ("Work", "Stock `DataLoader`, MB", "hvd_data, MB"),
            [_peak_cells(peak) for peak in results["peaks"]],
        ),
        "Growth of memory": table(
            ("What is compared", "Before, MB", "After, MB", "Growth"),
            [_memory_cells(check) for check in results["memory"]],
        ),
    }
    machine = (
        f"Measured on {results['machine']}; at least {results['seconds']:g} s for each loader."
    )
    parts = [machine]
    for name, one in tables.items():
        parts += [f"### {name}", _CAPTIONS.get(name, ""), one] if one else []
    return "\n\n".join(filter(None, parts))


def replace_section(page: Path, name: str, text: str) -> None:
    """Put `text` between the page's two comments of that name."""
    begin, end = f"<!-- begin {name} -->\n", f"<!-- end {name} -->"
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{page} has no place for the figures; add {begin.strip()} and {end}")
    page.write_text(f"{before}{begin}{text}\n{end}{after}")


def table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Markdown whose columns also line up in a terminal."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    lines = [columns, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _rate(timing: Result) -> str:
    if "rate" not in timing:
        return ""
    workers = "" if timing["workers"] is None else f" ({timing['workers']})"
    failures = ", ".join(map(str, timing["failed_with"]))
    remark = f"; it failed with {failures} workers" if failures else ""
    return f"{timing['rate']:,.0f}{workers}{remark}"


def _serial_cells(row: Result) -> list[str]:
    total, serial = 1000 * row["ours"]["cpu_ms"], row["ours"]["serial_us"]
    return [row["work"], f"{total:,.1f}", f"{serial:.1f}", f"{round(1e6 / serial, -3):,.0f}"]


def _peak_cells(peak: Result) -> list[str]:
    return [peak["work"], f"{peak['stock_mb']:,.0f}", f"{peak['ours_mb']:,.0f}"]


def _memory_cells(check: Result) -> list[str]:
    return [
        check["check"],
        f"{check['before_mb']:.0f}",
        f"{check['after_mb']:.0f}",
        f"{round(check['growth'])} {check['unit']}",
    ]
