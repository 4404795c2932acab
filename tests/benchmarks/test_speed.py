"""The harness's verdicts, on made-up timings, and its baselines' output."""

import time

import numpy as np
import pytest

from benchmarks.speed import baselines, report
from benchmarks.speed.contest import STOCK, Entrant, Timing, contest, forked
from benchmarks.speed.rows import ROWS
from tests.cli.trees import write_images

JPEG = ROWS[0]


def timing(name, rate, workers=None, output="float32[64, 3, 224, 224]"):
    return Timing(name, workers, rate, notes={"output": [output]})


def line(*timings):
    stock = [timing(STOCK, 90, 2), timing(STOCK, 100, 3)]
    results = {"machine": "", "seconds": 1, "memory": []}
    text = report.markdown({**results, "rows": [report.judge(JPEG, [*stock, *timings])]})
    return [cell.strip() for cell in text.splitlines()[4].split("|")[2:-1]]


def test_the_ratio_is_to_the_best_baseline():
    assert line(timing("jpeg", 330)) == ["100 (3)", "330", "3.30x", "3.2x", "met"]
    assert line(timing("jpeg", 310))[-1] == "missed"


def test_a_baseline_that_might_have_been_the_best_is_not_passed_over():
    verdict = line(timing("jpeg", 330), Timing(STOCK, 4, failure="killed"))[-1]
    assert verdict == "met; stock failed with 4 workers"


def test_a_contest_goes_on_without_those_that_fail():
    def batches(count):
        for _ in range(count):
            time.sleep(0.01)
            yield np.zeros((2, 3, 1, 1))

    counts = {"never starts": 0, "lasts": 10**6}
    field = [Entrant(name, forked(batches, count)) for name, count in counts.items()]
    found = [(each.rate > 0, each.failure) for each in contest(field, 0.5)]
    assert found == [(False, "ValueError: an epoch gave no batch"), (True, None)]


def test_a_peer_at_its_best_can_spoil_a_target():
    peers = timing("dali", 200, 2), timing("dali", 340, 4)
    assert line(timing("jpeg", 330), *peers)[-1] == "missed: a peer is ahead"


def test_other_output_than_the_baselines_gets_no_ratio():
    *_, ratio, _, verdict = line(timing("jpeg", 900, output="uint8[64, 3, 224, 224]"))
    assert (ratio, verdict[:6]) == ("", "failed")


def test_the_pair_baseline_does_the_whole_work(tmp_path):
    pytest.importorskip("skimage")
    scene = write_images(tmp_path / "GOPRO_Large/train/s", "sharp/1.png", size=(300, 280))
    (scene / "blur_gamma").symlink_to("sharp")
    blurred, sharp = baselines.GoProPairs(tmp_path)[0]
    assert [level.shape for level in blurred] == [(3, side, side) for side in (256, 128, 64)]
    # The same frame on both sides: only the noise may tell them apart.
    assert 0 < (blurred[0] - sharp[0]).std() < 12 < sharp[0].std()
