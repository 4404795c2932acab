"""From timings to verdicts, and from verdicts to the Markdown of docs/speed.md."""

import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.speed.contest import STOCK, Timing
from benchmarks.speed.rows import PEERS, Row
from hvd_data.runtime.resources import usable_cores

Result = dict[str, Any]


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "torchvision", "Pillow"))
    return (
        f"{usable_cores()} cores of {models[0] if models else os.uname().machine}, "
        f"Python {platform.python_version()}, {libraries}"
    )


def skipped(row: Row, reason: str) -> Result:
    return {"name": row.name, "work": row.work, "target": row.target, "skipped": reason}


def judge(row: Row, timings: Sequence[Timing]) -> Result:
    """Compare the row's loader and its peers, each at its best, with the best baseline."""

    def best(name: str) -> Timing | None:
        own = [timing for timing in timings if timing.name == name]
        return max(own, key=lambda timing: timing.rate, default=None)

    stock, ours = best(STOCK), best(row.name)
    if stock is None:
        return skipped(row, "not compared")
    if stock.failure or ours.failure:
        return skipped(row, f"failed: {stock.failure or ours.failure}")
    if ours.notes["output"] != stock.notes["output"]:
        return skipped(row, f"failed: gave {ours.notes['output']}, not {stock.notes['output']}")
    peers = []
    for peer in (peer for peer in PEERS if peer.row == row.name):
        entry = {"label": peer.label, "caveat": peer.caveat}
        timing = best(peer.name)
        if timing is None or timing.failure:
            peers.append({**entry, "skipped": f"failed: {timing.failure}" if timing else "not run"})
        else:
            peers.append({**entry, **asdict(timing), "ratio": timing.rate / stock.rate})
    ratio = ours.rate / stock.rate
    ahead = all(ratio > peer.get("ratio", 0) for peer in peers)
    return {
        "name": row.name,
        "work": row.work,
        "target": row.target,
        "ratio": ratio,
        "met": ratio >= row.target and ahead,
        "stock": asdict(stock),
        "stock_failed_with": [
            each.workers for each in timings if each.name == STOCK and each.failure
        ],
        "ours": asdict(ours),
        "peers": peers,
    }


def markdown(results: Result) -> str:
    rows, memory = results["rows"], results["memory"]
    peers = [_peer_cells(row, peer) for row in rows for peer in row.get("peers", ())]
    parts = [
        f"Measured on {results['machine']}; {results['seconds']:g} s for each loader.",
        table(
            (
                "Work",
                "Stock, images/s (workers)",
                "hvd_data, images/s",
                "Ratio",
                "Target",
                "Verdict",
            ),
            [_row_cells(row) for row in rows],
        ),
        table(("Peer", "Row", "Images/s (workers)", "Ratio", "How its work differs"), peers),
        table(
            ("Memory", "Before, MB", "After, MB", "Growth", "Limit", "Verdict"),
            [_memory_cells(check) for check in memory],
        ),
    ]
    return "\n\n".join(filter(None, parts))


def table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Markdown whose columns also line up in a terminal."""
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    lines = [columns, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _rate(timing: Result) -> str:
    workers = "" if timing["workers"] is None else f" ({timing['workers']})"
    return f"{timing['rate']:,.0f}{workers}"


def _verdict(met: bool) -> str:
    return "met" if met else "missed"


def _row_cells(row: Result) -> list[str]:
    target = f"{row['target']:g}x"
    if "skipped" in row:
        return [row["work"], "", "", "", target, row["skipped"]]
    verdict = _verdict(row["met"])
    if not row["met"] and row["ratio"] >= row["target"]:
        verdict += ": a peer is ahead"
    if row["stock_failed_with"]:
        verdict += f"; stock failed with {', '.join(map(str, row['stock_failed_with']))} workers"
    launch = row["ours"]["notes"].get("launch")
    work = f"{row['work']} ({launch})" if launch else row["work"]
    return [work, _rate(row["stock"]), _rate(row["ours"]), f"{row['ratio']:.2f}x", target, verdict]


def _peer_cells(row: Result, peer: Result) -> list[str]:
    if "skipped" in peer:
        return [peer["label"], row["name"], peer["skipped"], "", peer["caveat"]]
    return [peer["label"], row["name"], _rate(peer), f"{peer['ratio']:.2f}x", peer["caveat"]]


def _memory_cells(check: Result) -> list[str]:
    return [
        check["check"],
        f"{check['before_mb']:.0f}",
        f"{check['after_mb']:.0f}",
        f"{round(check['growth'])} {check['unit']}",
        str(check["limit"]),
        _verdict(check["met"]),
    ]
