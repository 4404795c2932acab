"""Real jobs under each launcher."""

import os
import re
import signal
import socket
import sys

import pytest
import torch

from tests.launching import ROOT, Job, launch, launcher, reports
from tests.probes import Draws, alone, interleave

pytestmark = pytest.mark.launch
JOBS = ROOT / "tests" / "jobs"
# The jobs import tests.probes; an installed package is found before the checkout's sources.
HELPERS = {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))}


@pytest.fixture(scope="module", params=[("mpi", 4), ("gloo", 2), ("torchrun", 2)], ids=str)
def job(request, tmp_path_factory):
    kind, size = request.param
    folder = tmp_path_factory.mktemp(kind)
    launch(kind, size, [JOBS / "sharding.py", folder], env=HELPERS)
    found = reports(folder)
    backend = "torch" if kind == "torchrun" else "horovod"
    assert [r["place"] for r in found] == [[backend, r, size, r, size] for r in range(size)]
    assert all(report["idempotent"] for report in found)
    return found


def test_shards_are_the_batches_and_draws_of_one_process(job):
    one = alone(Draws(45), 10, seed=7)
    expected = [batch.tolist() for _ in range(2) for batch in one]
    everyones = zip(*(report["batches"] for report in job), strict=True)
    steps = [interleave(map(torch.tensor, batches)) for batches in everyones]
    assert [step[: len(batch)] for step, batch in zip(steps, expected, strict=True)] == expected
    assert {row[0] for step in steps[:5] for row in step} == set(range(45))
    for report in job:
        assert report["step sizes"] == [10, 10, 10, 10, 5 + -5 % len(job)] * 2
        assert report["states"] == job[0]["states"]


def test_rank_0_evaluates_alone(job):
    assert job[0]["evaluated alone"] == list(range(9))


def test_gather_is_exact(job):
    for report in job:
        assert list(report["gathered"].values()) == [[list(range(11))] * 2] * 7
        assert report["gathered from empty shards"] == [[0], [0]]
        assert report["gathered large"] == [list(range(len(job)))] * 2
        assert re.search(r"shapes \[\(2,\), \(3,\).*list\(tensor\)", report["misshapen"])
        assert "rank 1: values has 2 entries" in report["miscounted"]


@pytest.mark.parametrize("job", [("mpi", 4)], indirect=True, ids=str)
def test_spawned_workers_know_their_rank_and_start_no_horovod(job):
    assert job[1]["spawn"] == job[1]["forkserver"] == [*job[1]["place"], 1, False]


def test_ranks_that_disagree_all_get_the_values(job):
    expected = {
        "dataset": "dataset: 40 samples on rank.* 41 samples on rank 1",
        "seed": "seed: 0 on rank.* 1 on rank 1",
        "batches": f"batches: {2 * len(job)} samples a step.* {3 * len(job)} samples",
        "steps": "steps: 1 on rank.* 2 on rank 1",
        "position": "position: 8 on rank 0; 0 on rank.*load_state_dict",
        "epoch": "epoch: 3 on rank 0; 0 on rank",
        "shared sampler": r"shared sampler: .*sharded\(\)",
    }
    for report in job:
        assert "seed: 0 on" in report["single steps"][1]
        for name, pattern in expected.items():
            assert re.search(pattern, report["disagreements"][name])


def test_a_sampler_that_is_not_sharded_is_refused(job):
    assert all("hvd_data.sharded(sampler)" in report["not a shard"] for report in job)


def test_a_rank_left_waiting_gives_up(job):
    assert re.search(r"timed out after 0\.5 s.*shard=False", job[0]["left alone"])


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("gloo", "evaluate_unevenly", "timed out.*pad=True"),
        ("gloo", "kill_a_worker", "DataLoader worker|A worker process died"),  # by when it is seen
        ("mpi", "iterate_alone", "shard=False"),
        ("mpi", "freeze", "Rank 0 timed out"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job(kind, fault, message):
    result = launch(kind, 2, [JOBS / "faults.py", fault], check=False)
    assert result.returncode != 0
    assert re.search(message, result.stderr), result.stderr


def test_a_torchrun_rank_that_timed_out_exits():
    with Job([*launcher("torchrun", 2), JOBS / "faults.py", "freeze"]) as job:
        # The agent then gives the frozen rank 30 s before it kills it.
        job.wait_for(lambda: "closing signal SIGTERM" in job.output()[1])
        assert "Rank 0 timed out" in job.output()[1]


def test_a_torchrun_job_on_two_nodes_goes_on_after_a_restart(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    agent = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=1"]
    agent += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--rdzv-id=test"]
    agent += ["--local-addr=127.0.0.1", JOBS / "restarting.py", tmp_path]
    with Job(agent) as first, Job(agent) as second:
        for job in (first, second):
            assert job.finish().returncode == 0, job.output()
    assert sorted(report["restarts"] for report in reports(tmp_path)) == [0, 1]
    assert [report["gathered"] for report in reports(tmp_path)] == [list(range(8))] * 2


@pytest.mark.parametrize("kind", ["mpi", "gloo"])
def test_ctrl_c_ends_the_job(kind):
    with Job([*launcher(kind, 2), JOBS / "faults.py", "train"]) as job:
        job.wait_for(lambda: job.output()[0].count("running") == 2)
        script = [sys.executable, str(JOBS / "faults.py"), "train"]
        assert [process.cmdline() for process in job.processes()].count(script) == 4
        os.killpg(job.process.pid, signal.SIGINT)
        result = job.finish(120)  # fails if any of the two ranks and their workers is left
    # Horovod's Gloo launcher can lose the status of a rank that it stops, and then reports 0.
    if kind == "mpi":
        assert result.returncode != 0


def test_sigterm_to_horovodrun_alone_reaches_the_ranks():
    with Job([*launcher("mpi", 2), JOBS / "faults.py", "train"]) as job:
        job.wait_for(lambda: job.output()[0].count("running") == 2)
        job.process.terminate()
        assert job.finish(120).returncode != 0
