"""From a race's timings to a row's ratios, and to what the console says of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from benchmarks.speed.contenders import Contender
from benchmarks.speed.contest import Timing
from benchmarks.speed.rows import Row

Result = dict[str, Any]


def judge(row: Row, timings: Sequence[Timing], absent: Mapping[Contender, str]) -> Result:
    """Compare the row's loader with each contender at its best. `absent` says why some sat out."""
    ours = _best(row.ours, timings, absent)
    against = []
    for contender, target in row.targets.items():
        theirs = _best(contender, timings, absent)
        entry = {"label": contender.label, "caveat": contender.caveat, "target": target, **theirs}
        if "problem" in ours:
            entry["problem"] = ours["problem"]
        elif "problem" not in theirs:
            output, expected = ours["notes"]["output"], theirs["notes"]["output"]
            if contender.caveat is None and output != expected:
                entry["problem"] = f"failed: gave {output}, not {expected}"
            else:
                entry["ratio"] = ours["rate"] / theirs["rate"]
        against.append(entry)
    shown = {"name": row.name, "work": row.work, "shows_serial_time": row.shows_serial_time}
    return {**shown, "ours": ours, "against": against}


def has_failed(result: Result) -> bool:
    """A peer's failure is not ours."""
    own = (one for one in result["against"] if one["caveat"] is None)
    return any(one.get("problem", "").startswith("failed") for one in own)


def remarks(results: Result) -> Iterator[str]:
    """What did not run, and what is worse than the harness expects. None of it is published."""
    for row in results["rows"]:
        for other in row["against"]:
            pair = f"{row['name']}, against {other['label']}"
            if "problem" in other:
                yield f"{pair}: {other['problem']}"
            elif other["ratio"] < (other["target"] or 0):
                yield f"{pair}: {other['ratio']:.2f}x is under {other['target']:g}x"
    for check in results["memory"]:
        if check["growth"] > check["limit"]:
            yield f"{check['check']}: grew by more than {check['limit']} {check['unit']}"
    for peak in results["peaks"]:
        if peak["ours_mb"] > peak["stock_mb"]:
            yield f"{peak['work']}: more memory than the stock loader"


def _best(
    contender: Contender, timings: Sequence[Timing], absent: Mapping[Contender, str]
) -> Result:
    if contender in absent:
        return {"problem": f"skipped: {absent[contender]}"}
    own = [timing for timing in timings if timing.name == contender.name]
    if not own:
        return {"problem": "skipped"}
    best = max(own, key=lambda timing: timing.rate)
    if best.failure:
        return {"problem": f"failed: {best.failure}"}
    return {**asdict(best), "failed_with": [timing.workers for timing in own if timing.failure]}
