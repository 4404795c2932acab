import collections
import json
from pathlib import Path

import pytest
import torch

from hvd_data import Loader
from hvd_data.datasets import ImageShards
from tests.launching import ROOT, Job, launch, launcher
from tests.storage.making import numbered_shards

COUNT, STEPS, KILLED_AT = 1200, 20, 7


@pytest.mark.launch
def test_a_job_on_a_bucket_is_killed_and_resumes_at_another_size(s3, tmp_path):
    shards = numbered_shards(tmp_path / "shards", COUNT)
    arguments = [Path(__file__).with_name("job.py"), s3.publish(shards), tmp_path]
    s3.proxy.faults.extend([None, 503, None, "drop", None, None, "cut"])
    with Job([*launcher("horovod", 3), *arguments, KILLED_AT]) as job:
        job.wait_for((tmp_path / "ready to be killed").exists)
        job.kill()
    launch("horovod", 2, [*arguments, 0])

    steps = collections.defaultdict(list)
    for log in tmp_path.glob("log-*"):
        for step, numbers in map(json.loads, log.read_text().splitlines()):
            if log.name.startswith("log-2") or step < KILLED_AT:  # later ones were never saved
                steps[step] += numbers
    alone = Loader(ImageShards(shards, lambda image: 0), 120, num_workers=0).stream(STEPS)
    assert [sorted(steps[n]) for n in range(STEPS)] == [sorted(b.tolist()) for _, b in alone]
    assert sorted(n for own in steps.values() for n in own) == sorted([*range(COUNT)] * 2)
    assert torch.load(tmp_path / "saved.pt", weights_only=True)["taken"] == STEPS


@pytest.mark.launch
def test_the_main_script_takes_shards_in_a_bucket(s3, tmp_path):
    shards = numbered_shards(tmp_path / "shards", 30, lambda n: n % 2)
    (shards / "train-002.tar").rename(shards / "val-000.tar")
    result = launch("python", 1, [ROOT / "train.py", "--data", s3.publish(shards), "--epochs", 1])
    assert "accuracy=" in result.stdout
