import importlib.util
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest
import torch.distributed as dist

import hvd_data
from hvd_data import World
from hvd_data.runtime import launcher, resources, torch_store, waiting
from hvd_data.runtime.launcher import Place
from hvd_data.runtime.world import resolve_world
from tests.launching import Job, launch, require_horovod
from tests.launching import launcher as launch_command


def test_plain_python_is_rank_0_of_1():
    world = hvd_data.init()
    assert (world.rank, world.size, world.local_rank, world.local_size) == (0, 1, 0, 1)
    assert world.backend == "single"


def test_a_backend_that_starts_later_is_seen(tmp_path):
    world = hvd_data.init()
    store = dist.FileStore(str(tmp_path / "store"), 1)
    dist.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        assert world.backend == "torch"
        # This pins the one private torch function that the package calls.
        assert torch_store.exchange(b"sent", 0, 1, waiting.poll) == [b"sent"]
    finally:
        dist.destroy_process_group()
    assert world.backend == "single"


def test_a_detached_world():
    world = pickle.loads(pickle.dumps(World(rank=2, size=4)))
    assert world == World(2, 4) != World(1, 4)
    assert (world.rank, world.size, world.backend) == (2, 4, "detached")
    with pytest.raises(ValueError, match="rank=4 is outside a world of size 4: use 0 to 3"):
        World(4, 4)


def test_a_world_of_another_size_than_the_job_starts_no_backend(monkeypatch):
    monkeypatch.setitem(sys.modules, "horovod", None)
    monkeypatch.setattr(os, "environ", {"HOROVOD_RANK": "0", "HOROVOD_SIZE": "2"})
    assert resolve_world(1, 4) == World(1, 4)
    with pytest.raises(RuntimeError, match="started 2 processes"):
        resolve_world(1, 2)


SRUN = {"SLURM_PROCID": "9", "SLURM_STEP_NUM_TASKS": "11", "SLURM_LOCALID": "1"}
SRUN |= {"SLURM_NODEID": "2", "SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}
PMI2 = {"PMI_RANK": "9", "PMI_SIZE": "11"}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, None),
        ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}, None),
        ({"RANK": "1", "WORLD_SIZE": "2"}, None),
        (SRUN, Place(9, 11, 1, 3)),
        ({**SRUN, "SLURM_NODEID": "1"}, Place(9, 11, 1, 4)),
        ({**SRUN, "TORCHELASTIC_RUN_ID": "x", "RANK": "1", "WORLD_SIZE": "2"}, Place(1, 2, 1, 2)),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, Place(1, 2, 1, 2)),
        ({**SRUN, **PMI2}, Place(9, 11, 1, 3)),
        ({**SRUN, **PMI2, "MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "2"}, Place(9, 11, 0, 2)),
        ({**SRUN, "SLURM_PTY_PORT": "40000"}, Place(9, 11, 1, 3)),
    ],
)
def test_launchers_are_told_from_allocations(monkeypatch, environment, expected):
    monkeypatch.setattr(os, "environ", environment)
    found = launcher.find_launch()
    assert (found and found.place) == expected


@pytest.mark.parametrize(
    ("cgroups", "files", "expected"),
    [
        ("0::/job/step", {"job/step/cpu.max": "max 100000"}, 8),
        ("0::/job/step", {"job/cpu.max": "750000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu:/gone", {"cpu/cpu.cfs_quota_us": "12", "cpu/cpu.cfs_period_us": "1"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, 8),
    ],
)
def test_four_ranks_share_32_cores_within_the_quota(
    monkeypatch, tmp_path, cgroups, files, expected
):
    for name, text in {"own": cgroups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "_affinity", lambda pid: set(range(32)))
    assert resources.cores_per_rank(4) == expected
    # Ranks that the launcher has bound do not divide their cores again.
    monkeypatch.setattr(resources, "_affinity", lambda pid: set(range(32 if pid else 8)))
    assert resources.cores_per_rank(4) == expected


TRY_INIT = """
import os, sys, hvd_data
def attempt():
    try:
        os.write(1, f"started as {hvd_data.init()}\\n".encode())
    except RuntimeError as error:
        os.write(1, f"{error}\\n".encode())
"""


@pytest.mark.launch
def test_a_missing_or_unbuilt_horovod_is_an_error_on_every_rank(tmp_path):
    command = launch_command("mpirun", 2)
    installed = Path(importlib.util.find_spec("horovod").origin).parent
    shutil.copytree(installed, tmp_path / "horovod", ignore=shutil.ignore_patterns("*.so"))
    script = "sys.modules['horovod'] = None; attempt(); del sys.modules['horovod']; attempt()"
    with Job([*command, "-c", TRY_INIT + script], cwd=tmp_path) as job:
        lines = job.finish().stdout.splitlines()
    assert len(lines) == 4
    assert all("started 2 processes" in line for line in lines)
    assert all("hvd-data install-horovod" in line for line in lines)
    assert sum("without its PyTorch extension" in line for line in lines) == 2


@pytest.mark.launch
def test_a_horovod_that_does_not_see_the_other_ranks_is_an_error():
    require_horovod()
    # What MPICH's mpiexec sets, and a Horovod built for Open MPI or Gloo does not read.
    environment = {"PMI_RANK": "1", "PMI_SIZE": "2"}
    with Job([sys.executable, "-c", TRY_INIT + "attempt(); attempt()"], environment) as job:
        output = job.finish().stdout
    assert output.count("Horovod reports size 1") == output.count("hvd-data install-horovod") == 2


OWN_INIT = """
import hvd_data
import horovod.torch as hvd, torch, pytest
from hvd_data.elastic import TorchState
assert hvd_data.init().backend == "single" and not hvd.is_initialized()
loader = hvd_data.Loader(range(12), 2, num_workers=0)
hvd.init()
pending = hvd.allreduce_async(torch.ones(1))
assert loader.world.backend == hvd_data.init().backend == "horovod"
assert hvd.synchronize(pending) == 1

with pytest.raises(TypeError, match="hvd_data.elastic.TorchState"):
    hvd.elastic.TorchState(loader=loader)
with pytest.raises(ValueError, match="commit_at='middle'"):
    TorchState(commit_at="middle")

state = TorchState(loaders={"train": loader, "val": None}, steps=0)
for _ in loader:
    if loader.step == 2:
        break
state.commit()
saved, following = loader.state_dict(), torch.cat(list(loader))
state.steps = 6
state.restore()
assert state.loaders["train"] is loader and state.steps == 0
assert loader.state_dict() == saved and torch.cat(list(loader)).equal(following)
print("checked")
"""


@pytest.mark.launch
def test_a_script_that_starts_horovod_itself():
    require_horovod()
    assert "checked" in launch("python", 1, ["-c", OWN_INIT]).stdout
