"""From verdicts to the Markdown of docs/speed.md."""

import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.verdicts import Result
from hvd_data.runtime.resources import usable_cores

_COMPARISON = ("Its images/s (workers)", "Ratio", "Target", "Verdict")


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "torchvision", "Pillow"))
    return (
        f"{usable_cores()} cores of {models[0] if models else os.uname().machine}, "
        f"Python {platform.python_version()}, {libraries}"
    )


def markdown(results: Result) -> str:
    rows = results["rows"]
    main, peers = [], []
    for row in rows:
        lead = [row["work"], _rate(row["ours"])]
        for other in row["against"]:
            cells = [other["label"], *_comparison_cells(other)]
            if other["caveat"] is None:
                main.append([*lead, *cells])
                lead = ["", ""]
            else:
                peers.append([f"`{row['name']}`", *cells, other["caveat"]])
    serial = [row for row in rows if row["shows_serial_time"] and "rate" in row["ours"]]
    parts = [
        f"Measured on {results['machine']}; at least {results['seconds']:g} s for each loader.",
        table(("Work", "hvd_data, images/s", "Against", *_COMPARISON), main),
        table(("Row", "Peer", *_COMPARISON, "How its work differs"), peers),
        table(
            ("Row", "CPU an image, µs", "Of that, serial", "Bound on any cores, images/s"),
            [_serial_cells(row) for row in serial],
        ),
        table(
            ("Memory", "Before, MB", "After, MB", "Growth", "Limit", "Verdict"),
            [_memory_cells(check) for check in results["memory"]],
        ),
    ]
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
    return f"{timing['rate']:,.0f}{workers}"


def _verdict(met: bool) -> str:
    return "met" if met else "missed"


def _comparison_cells(other: Result) -> list[str]:
    target = other["target"]
    shown = "" if target is None else f"{target:g}x"
    if "problem" in other:
        return [_rate(other), "", shown, other["problem"]]
    remarks = [] if target is None else [_verdict(other["ratio"] >= target)]
    if other["failed_with"]:
        remarks.append(f"it failed with {', '.join(map(str, other['failed_with']))} workers")
    return [_rate(other), f"{other['ratio']:.2f}x", shown, "; ".join(remarks)]


def _serial_cells(row: Result) -> list[str]:
    total, serial = 1000 * row["ours"]["cpu_ms"], row["ours"]["serial_us"]
    return [f"`{row['name']}`", f"{total:,.1f}", f"{serial:.1f}", f"{round(1e6 / serial, -3):,.0f}"]


def _memory_cells(check: Result) -> list[str]:
    return [
        check["check"],
        f"{check['before_mb']:.0f}",
        f"{check['after_mb']:.0f}",
        f"{round(check['growth'])} {check['unit']}",
        str(check["limit"]),
        _verdict(check["met"]),
    ]
