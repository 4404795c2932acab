"""The README's chart, from a run's results."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.speed.contenders import STOCK

_OURS, _OTHERS, _INK = "#1a66c2", "#b4bcc6", "#24292f"
_PANELS = {
    "jpeg": "Crop to 224, flip, normalise: decoding JPEG in every epoch",
    "cached": "The same from decoded pixels",
}
Bar = tuple[str, float, str]


def draw(results: dict[str, Any], path: Path) -> None:
    rows = [row for row in results["rows"] if _over_stock(row)]
    panels = {_PANELS[row["name"]]: _against_peers(row) for row in rows if row["name"] in _PANELS}
    others = [row for row in rows if row["name"] not in _PANELS]
    if others:
        panels["Other work, through hvd_data"] = [
            (row["work"].replace("`", ""), _over_stock(row), _OURS) for row in others
        ]
    if not panels:
        raise SystemExit(f"no row was measured, so {path} was not drawn")
    heights = [len(bars) for bars in panels.values()]
    # A fixed salt and no date: the same results give the same file.
    style = {"svg.hashsalt": "hvd_data", "svg.fonttype": "none", "font.size": 9.5}
    with matplotlib.rc_context({**style, "text.color": _INK, "ytick.labelcolor": _INK}):
        size = (8.6, 0.25 * sum(heights) + 0.45 * len(heights) + 0.8)
        figure = Figure(size, facecolor="white", layout="constrained")
        grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
        for axes, (title, bars) in zip(grid[:, 0], panels.items(), strict=True):
            _panel(axes, title, bars)
        figure.suptitle(
            "Images a second, as a multiple of a stock DataLoader at its best worker count",
            fontweight="bold",
        )
        figure.supxlabel(f"Each panel has its own scale. {results['machine']}", fontsize=8)
        figure.get_layout_engine().set(h_pad=0.08, w_pad=0.12)
        figure.savefig(path, dpi=130, metadata={"Date": None, "Creator": None})


def _over_stock(row: dict[str, Any]) -> float | None:
    return next((one.get("ratio") for one in row["against"] if one["label"] == STOCK), None)


def _against_peers(row: dict[str, Any]) -> list[Bar]:
    ours = _over_stock(row)
    peers = [one for one in row["against"] if "ratio" in one and one["caveat"] is not None]
    bars = [("hvd_data", ours, _OURS), ("Stock DataLoader", 1.0, _OTHERS)]
    bars += [(peer["label"], ours / peer["ratio"], _OTHERS) for peer in peers]
    return sorted(bars, key=lambda bar: -bar[1])


def _panel(axes: Axes, title: str, bars: list[Bar]) -> None:
    labels, ratios, colours = zip(*bars, strict=True)
    drawn = axes.barh(labels, ratios, color=colours, height=0.7)
    axes.bar_label(drawn, [f"{r:.2f}x" if r < 2 else f"{r:.1f}x" for r in ratios], padding=4)
    axes.set(xlim=(0, 1.12 * max(ratios)), ylim=(len(bars) - 0.5, -0.5), xticks=[])
    axes.set_title(title, loc="left", fontsize=9.5, fontweight="bold")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
