import contextlib
import sys

import pytest

from hvd_data import Loader
from tests.launching import ROOT, Job
from tests.probes import Draws, alone
from tests.test_launches import HELPERS


@pytest.mark.launch
def test_a_slurm_script_may_start_its_process_group_after_its_loaders(tmp_path):
    """There is no Slurm here: its variables are set by hand, on real processes."""
    command = [sys.executable, ROOT / "tests" / "jobs" / "late_group.py", tmp_path / "store"]
    step = {**HELPERS, "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2"}
    with contextlib.ExitStack() as stack:
        places = ({"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01")
        for job in [stack.enter_context(Job(command, step | place)) for place in places]:
            result = job.finish(120)
            assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "names",
    [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")],
)
def test_ranks_that_never_get_a_backend_are_stopped_at_the_second_batch(monkeypatch, names):
    monkeypatch.setitem(sys.modules, "horovod.torch", None)
    for name, value in zip(names, "12", strict=True):
        monkeypatch.setenv(name, value)
    batches = iter(Loader(range(8), 2, shuffle=False, mode="train", num_workers=0))
    assert next(batches).tolist() == [1, 3]
    with pytest.raises(RuntimeError, match=r"init_process_group.*install-horovod"):
        next(batches)


def test_a_count_from_zero_does_not_discard_a_state_silently():
    loader = alone(Draws(8), 2)
    loader.load_state_dict({**loader.state_dict(), "epoch": 1, "position": 2})
    with pytest.raises(ValueError, match=r"set_epoch\(0\) would discard the state"):
        loader.sampler.set_epoch(0)
    assert (loader.epoch, loader.step) == (1, 1)
    loader.set_epoch(0)
    assert (loader.epoch, loader.step) == (0, 0)
