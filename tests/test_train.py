import re
import signal

import pytest
import torch

from tests.launching import ROOT, Job, launch, launcher

TRAIN = ROOT / "train.py"
GENERATED_STEPS = 7


def accuracy(result):
    return float(re.search(r"accuracy=([\d.]+)", result.stdout.splitlines()[-1])[1])


def steps_taken(checkpoint):
    """By the optimizer's count, which must be the loader's."""
    saved = torch.load(checkpoint, weights_only=True)
    steps = int(saved["optimizer"]["state"][0]["step"])
    assert steps == saved["loader"]["epoch"] * GENERATED_STEPS - (
        -saved["loader"]["position"] // 96
    )
    return steps


def test_plain_python_saves_on_sigterm_and_resumes(tmp_path):
    checkpoint = tmp_path / "run.pt"
    with Job([*launcher("python", 1), TRAIN, "--checkpoint", checkpoint, "--epochs", "999"]) as job:
        job.wait_for(lambda: "7/7" in job.output()[0])
        job.process.terminate()
        assert job.finish().returncode == 128 + signal.SIGTERM
    saved = steps_taken(checkpoint)
    assert saved >= GENERATED_STEPS
    epochs = saved // GENERATED_STEPS + 3
    result = launch("python", 1, [TRAIN, "--checkpoint", checkpoint, "--epochs", epochs])
    assert steps_taken(checkpoint) == epochs * GENERATED_STEPS
    assert accuracy(result) >= 0.8


@pytest.mark.launch
def test_killed_at_four_ranks_and_finished_at_two(tmp_path):
    checkpoint = tmp_path / "run.pt"
    args = [TRAIN, "--checkpoint", checkpoint, "--epochs", "4"]
    with Job([*launcher("horovod", 4), *args], {"TMPDIR": str(tmp_path)}) as job:
        job.wait_for(checkpoint.exists)
        job.kill()
    saved = steps_taken(checkpoint)
    assert 0 < saved < 4 * GENERATED_STEPS
    result = launch("horovod", 2, args)
    epoch, step = divmod(saved - 1, GENERATED_STEPS)
    assert f"at epoch {epoch + 1}, step {step + 1}" in result.stdout
    assert steps_taken(checkpoint) == 4 * GENERATED_STEPS
    assert accuracy(result) >= 0.8


@pytest.mark.launch
def test_the_main_job_learns_cifar10(corpus):
    result = launch("horovod", 4, [TRAIN, "--data", corpus / "cifar10"], timeout=600)
    assert accuracy(result) >= 0.4


@pytest.mark.launch
def test_the_text_example_is_killed_at_two_ranks_and_finished_at_one(tmp_path):
    checkpoint = tmp_path / "run.pt"
    args = [ROOT / "examples/text.py", "--checkpoint", checkpoint, "--epochs"]
    with Job([*launcher("horovod", 2), *args, "999"], {"TMPDIR": str(tmp_path)}) as job:
        job.wait_for(checkpoint.exists)
        job.kill()
    state = torch.load(checkpoint, weights_only=True)["loader"]
    epochs = state["epoch"] + 2
    output = launch("python", 1, [*args, epochs]).stdout
    seen, whole = map(int, re.search(r"on (\d+) tokens; the text has (\d+)", output).groups())
    # An epoch that ended on two ranks may have repeated one batch.
    assert 0 <= seen - epochs * whole <= 1024 * (state["epoch"] + state["ended"])
    assert float(re.findall(r"loss ([\d.]+)", output)[-1]) < 2
