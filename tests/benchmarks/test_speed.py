"""The harness's tables and remarks, on made-up timings, and its loaders' output."""

import json
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.speed import baselines, lane, publish, report, starting
from benchmarks.speed.contenders import Contender, stock
from benchmarks.speed.contest import Entrant, Timing, contest, forked
from benchmarks.speed.rows import ROWS, Row
from benchmarks.speed.verdicts import has_failed, judge, remarks
from hvd_data.cli.bench.runner import Feed
from tests.benchmarks.small_trees import small_trees
from tests.cli.trees import write_images

OURS, STOCK = Contender("ours"), stock("crop")
OTHER = Contender("other", label="another way")
PEER = Contender("peer", label="Peer", caveat="no labels")
ROW = Row("jpeg", "Files", OURS, {STOCK: 3.2, OTHER: None, PEER: 1}, shows_serial_time=True)


def timing(contender, rate, workers=None, output="float32[64, 3, 224, 224]"):
    return Timing(contender.name, workers, rate, 0.5, 8, notes={"output": [output]})


def results_of(*timings, absent=(), row=ROW):
    timings = [timing(STOCK, 90, 2), timing(STOCK, 100, 3), *timings]
    rows = [judge(row, timings, dict(absent))]
    return {"machine": "here", "seconds": 1, "memory": [], "peaks": [], "rows": rows}


def cells(text, marker):
    """Those that follow the marker in its first line."""
    line = next(line for line in text.splitlines() if f"| {marker} " in line)
    found = [cell.strip() for cell in line.split("|")[1:-1]]
    return found[found.index(marker) + 1 :]


def against(contender, *timings, **options):
    return cells(report.markdown(results_of(*timings, **options)), contender.label)


def test_the_ratio_is_to_a_contenders_best():
    assert against(STOCK, timing(OURS, 330)) == ["100 (3)", "3.30x"]
    peers = timing(PEER, 200, 2), timing(PEER, 340, 4, output="other")
    assert against(PEER, timing(OURS, 330), *peers) == ["340 (4)", "0.97x", "no labels"]


def test_only_the_console_hears_of_what_falls_short():
    results = results_of(timing(OURS, 310), timing(OTHER, 900), timing(PEER, 300))
    results["peaks"] = [{"work": name, "stock_mb": 5, "ours_mb": int(name)} for name in "46"]
    assert list(remarks(results)) == [
        "jpeg, against stock `DataLoader`: 3.10x is under 3.2x",
        "6: more memory than the stock loader",
    ]
    assert "3.2x" not in report.markdown(results)


def test_a_baseline_that_might_have_been_the_best_is_not_passed_over():
    rate, _ = against(STOCK, timing(OURS, 330), Timing(STOCK.name, 4, failure="killed"))
    assert rate == "100 (3); it failed with 4 workers"


def test_an_absent_contender_costs_only_its_own_line():
    results = results_of(timing(OURS, 330), absent={OTHER: "not installed"})
    assert OTHER.label not in report.markdown(results)
    assert "jpeg, against another way: skipped: not installed" in remarks(results)
    assert cells(report.markdown(results), STOCK.label)[-1] == "3.30x"
    assert not has_failed(results["rows"][0])


def test_other_output_than_the_baselines_gets_no_ratio():
    results = results_of(timing(OURS, 900, output="uint8[64, 3, 224, 224]"))
    assert STOCK.label not in report.markdown(results)
    assert "failed: gave" in next(remarks(results))
    assert has_failed(results["rows"][0])


def test_the_serial_time_bounds_the_rate():
    last = report.markdown(results_of(timing(OURS, 330))).splitlines()[-1]
    assert cells(last, "Files") == ["500.0", "8.0", "125,000"]


def test_a_contest_goes_on_without_those_that_fail():
    def batches(count):
        for _ in range(count):
            time.sleep(0.01)
            yield np.zeros((2, 3, 1, 1))

    counts, turns = {"never starts": 0, "lasts": 10**6}, []
    field = [
        Entrant(name, forked(batches, count), before_turn=lambda name=name: turns.append(name))
        for name, count in counts.items()
    ]
    found = [(each.rate > 0, each.failure) for each in contest(field, 1)]
    assert found == [(False, "ValueError: an epoch gave no batch"), (True, None)]
    assert turns[:4] == ["never starts", *["lasts"] * 3]  # before its start, and two turns


def test_a_later_run_replaces_its_rows_in_the_manual(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    first, cached = results_of(timing(OURS, 310)), replace(ROW, name="cached", work="Cached")
    first["rows"] += results_of(timing(OURS, 1500), row=cached)["rows"]
    for name, results in ("1", first), ("2", results_of(timing(OURS, 330), timing(PEER, 165))):
        (tmp_path / name).write_text(json.dumps(results))
    page = tmp_path / "speed.md"
    page.write_text("Above\n<!-- begin make bench -->\nstale\n<!-- end make bench -->\nBelow\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["publish", "1", "2", "--docs", "."])
    publish.main()
    text = page.read_text()
    assert (cells(text, "Files")[0], cells(text, "Cached")[0]) == ("330", "1,500")
    assert text.startswith("Above\n<!-- begin make bench -->\nMeasured on here")
    assert text.endswith("|\n<!-- end make bench -->\nBelow\n")
    assert all(f">{bar}<" in page.with_suffix(".svg").read_text() for bar in ("3.3x", "1.65x"))
    with pytest.raises(SystemExit, match="different machines"):
        publish.merged([first, {**first, "machine": "there"}])


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    return small_trees(tmp_path_factory.mktemp("trees"))


@pytest.mark.parametrize(
    "row", [row for row in ROWS if row.ours.files in ("annotated", "cifar")], ids=lambda r: r.name
)
def test_a_rows_loaders_give_batches_of_one_kind(row, trees):
    kinds = set()
    for contender in (row.ours, *row.targets):
        if reason := starting.obstacle(contender, trees.corpus):
            pytest.skip(reason)
        workers = contender.workers(1)[0] and 0
        built = lane.built(contender.build, getattr(trees, contender.files), workers)
        batch = next(iter(built.batches if isinstance(built, Feed) else built))
        kinds.add(tuple((part.dtype, part.shape) for part in batch))
    assert len(kinds) == 1


def test_the_pair_baseline_does_the_whole_work(tmp_path):
    pytest.importorskip("skimage")
    scene = write_images(tmp_path / "GOPRO_Large/train/s", "sharp/1.png", size=(300, 280))
    (scene / "blur_gamma").symlink_to("sharp")
    blurred, sharp = baselines.GoProPairs(tmp_path)[0]
    assert [level.shape for level in blurred] == [(3, side, side) for side in (256, 128, 64)]
    # The same frame on both sides: only the noise may tell them apart.
    assert 0 < (blurred[0] - sharp[0]).std() < 12 < sharp[0].std()
