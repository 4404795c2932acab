import itertools
import re
from pathlib import Path

import pytest

from tests.launching import launch, reports

pytestmark = pytest.mark.launch

ROOT = Path(__file__).parents[2]
LONG, SHORT = list(range(30)), list(range(100, 107))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    launch("mpi", 2, [ROOT / "tests/jobs/streams.py", folder], env={"PYTHONPATH": str(ROOT)})
    return reports(folder)


def flat(batches):
    return list(itertools.chain(*batches))


def test_a_rank_that_runs_out_begins_again(job):
    for long, short in zip(job[0]["uneven"], job[1]["uneven"], strict=True):
        assert flat(long) == LONG
        assert len(short) == 10
        assert flat(short) == (SHORT * 4)[:24]
    assert sorted(job[0]["gathered"]) == LONG + SHORT


def test_with_drop_last_all_stop_with_the_first(job):
    assert list(map(flat, job[0]["dropped"])) == [LONG[:6]] * 2
    assert list(map(flat, job[1]["dropped"])) == [SHORT[:6]] * 2


@pytest.mark.parametrize(
    ("name", "length"),
    [("interleaved", 21), ("hugging face", 30), ("one shard", 30), ("webdataset", 30)],
)
def test_a_stream_is_divided_in_equal_steps(job, name, length):
    first, second = (report[name] for report in job)
    assert len(first) == len(second)
    assert set(flat(first + second)) == set(range(length))
    assert len(set(flat(first)) & set(flat(second))) <= (name == "interleaved")  # its padding


def test_evaluation_is_exact(job):
    for report in job:
        assert report["evaluated"] == list(range(9))
        assert report["evaluated unevenly"] == LONG


def test_states_are_equal_on_all_ranks_and_resume_at_every_step(job):
    assert job[0]["resumed"] == [10, 10, 4]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("not alike", "different samples.*presharded=True"),
        ("not seeded", "different samples.*same seed"),
        ("not divided", "same samples.*Leave presharded out"),
        ("unseeded shuffle", "order: .*same seed"),
        ("unsaid", "presharded=True"),
    ],
)
def test_what_would_lose_or_repeat_samples_is_refused_on_every_rank(job, name, message):
    assert all(re.search(message, report[name]) for report in job)


def test_presharded_datasets_are_read_whole_in_equal_steps(job):
    for report, own in zip(job, [LONG, SHORT], strict=True):
        length, batches = report["shares"]
        assert length == len(batches) == 8
        assert sorted(flat(batches)[: len(own)]) == own
        assert report["shares gathered"] == LONG + SHORT
        assert len(set(flat(report["shares dropped"]))) == 6
        assert sorted(flat(report["own sampler"])[: len(own)]) == own
    assert len(job[0]["own sampler"]) == len(job[1]["own sampler"])
