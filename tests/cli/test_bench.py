import json
import os
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

from hvd_data.cli.bench import runner
from hvd_data.cli.bench.race import Lane, LaneError, race, worker_counts
from tests.cli.trees import write_images


def ticking(trace):
    """A loader of 4 images a batch, with a worker that never rests."""

    def batches():
        while True:
            time.sleep(0.005)
            yield {"images": [np.zeros((4, 3, 2, 2), np.float32)], "labels": np.zeros(4)}

    def main(folder):
        if os.fork() == 0:
            while True:
                with trace.open("a") as file:
                    file.write(".")
                time.sleep(0.005)
        runner.run(runner.Feed(batches()), folder)

    return main


def test_a_lane_and_its_workers_run_only_in_their_own_turns(tmp_path):
    trace = tmp_path / "trace"
    with closing(Lane(ticking(trace))) as lane:
        lane.warm_up()
        assert lane.notes == [{"output": ["float32[4, 3, 2, 2]"]}]
        family = [psutil.Process(lane.pid), *psutil.Process(lane.pid).children()]
        race([lane], 0.1, least_batches=30)
        assert lane.batches >= 30
        assert lane.rate == pytest.approx(4 * lane.batches / lane.seconds, rel=0.5)
        while any(process.status() != psutil.STATUS_STOPPED for process in family):
            time.sleep(0.01)
        frozen = lane.batches, trace.stat().st_size
        time.sleep(0.1)
        assert (lane.batches, trace.stat().st_size) == frozen
    _, alive = psutil.wait_procs(family, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_lane_that_dies_says_why():
    lane = Lane(lambda folder: runner.run(runner.Feed([]), folder))
    with closing(lane), pytest.raises(LaneError, match="an epoch gave no batch"):
        lane.warm_up()


def test_the_worker_counts_follow_the_cores():
    assert [worker_counts(cores) for cores in (1, 2, 16)] == [[1, 2], [2, 3, 4], [8, 16, 24, 32]]


def bench(*words):
    # In a new process: a fork of one that has used torch's threads may hang.
    command = [sys.executable, "-m", "hvd_data.cli", "bench", "--seconds", "1", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_both_loaders_are_timed_at_each_count(tmp_path):
    write_images(tmp_path, "a/1.jpg", "b/2.jpg")
    done = bench(tmp_path, "--size", 8, "--batch-size", 4, "--workers", 1, 0, "--json")
    result = json.loads(done.stdout)
    for side in (result["stock"], result["hvd_data"]):
        assert [entry["workers"] for entry in side["rates"]] == [0, 1]
        assert {"workers": side["workers"], "rate": side["rate"]} in side["rates"]
        assert side["rate"] == max(entry["rate"] for entry in side["rates"]) > 0
    assert result["ratio"] == result["hvd_data"]["rate"] / result["stock"]["rate"]
    assert "path" in result["explanation"]
    assert (result["limit"], result["fetched_bytes"]) == ("cpu", 0)


def test_an_unreadable_file_ends_it_with_its_name(tmp_path):
    (tmp_path / "empty.jpg").touch()
    done = bench(tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "empty.jpg" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
