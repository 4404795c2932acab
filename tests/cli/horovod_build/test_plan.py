from dataclasses import replace

import pytest

from hvd_data.cli.command import CommandError
from hvd_data.cli.horovod_build.plan import make_plan
from hvd_data.cli.horovod_build.toolchain import Toolchain, Torch

TORCH = Torch("2.14.1", "abc", 20, cxx11_abi=True, gpu_toolkit="nvcc 13.0", sees_gpu=False)
TOOLCHAIN = Toolchain("cpython-311", TORCH, "g++ 12", "Open MPI 4.1", ("avx",))
NCCL = {"HOROVOD_GPU_OPERATIONS": "NCCL"}


def plan(environ=None, torch=None, **changes):
    toolchain = replace(TOOLCHAIN, torch=replace(TORCH, **torch or {}), **changes)
    return make_plan(toolchain, environ or {})


def test_mpi_is_required_where_it_is_installed():
    assert plan().controllers == ("mpi", "gloo")
    assert plan().settings["HOROVOD_WITH_MPI"] == "1"


@pytest.mark.parametrize("gloo_only", [plan(mpi=None), plan({"HOROVOD_WITHOUT_MPI": "1"})])
def test_gloo_alone(gloo_only):
    assert gloo_only.controllers == ("gloo",)
    assert gloo_only.settings["HOROVOD_WITHOUT_MPI"] == "1"
    assert "HOROVOD_WITH_MPI" not in gloo_only.settings


def test_the_users_settings_beat_the_defaults():
    settings = plan({"HOROVOD_WITH_TENSORFLOW": "1", **NCCL}).settings
    assert settings.items() >= {"HOROVOD_WITH_TENSORFLOW": "1", **NCCL}.items()
    assert "HOROVOD_WITHOUT_TENSORFLOW" not in settings


def test_a_gpu_build_needs_a_gpu_or_a_request():
    assert not plan().gpu
    assert not plan({"HOROVOD_GPU_OPERATIONS": ""}).gpu
    assert not plan(torch={"sees_gpu": True, "gpu_toolkit": None}).gpu
    assert plan(torch={"sees_gpu": True}).gpu
    assert plan(NCCL).gpu


def test_a_gpu_build_uses_the_toolkit_that_torch_would():
    environ = {**NCCL, "CUDA_HOME": "/cuda"}
    assert plan(environ).settings["HOROVOD_CUDA_HOME"] == "/cuda"
    assert plan({**environ, "HOROVOD_CUDA_HOME": "/own"}).settings["HOROVOD_CUDA_HOME"] == "/own"


def test_whatever_changes_the_wheel_changes_the_key():
    plans = [
        plan(),
        plan(python="cpython-312"),
        plan(compiler="g++ 14"),
        plan(mpi="MPICH 4"),
        plan(mpi=None),
        plan(cpu_features=()),
        plan(torch={"version": "2.14.1+cpu"}),
        plan(torch={"commit": "def"}),
        plan(torch={"cxx11_abi": False}),
        plan(torch={"sees_gpu": True}),
        plan({"CXXFLAGS": "-O0"}),
        plan({"HOROVOD_DEBUG": "1"}),
        plan(NCCL),
        plan(NCCL, torch={"gpu_toolkit": "nvcc 13.1"}),
        plan({**NCCL, "HOROVOD_NCCL_HOME": "/opt/nccl"}),
        replace(plan(), edits=plan().edits[1:]),
    ]
    assert len({each.cache_key for each in plans}) == len(plans)


def test_nothing_else_changes_the_key():
    assert plan({"HOROVOD_CYCLE_TIME": "5", "HOME": "/x"}).cache_key == plan().cache_key
    assert plan(torch={"gpu_toolkit": None}).cache_key == plan().cache_key
    assert plan(NCCL, torch={"sees_gpu": True}).cache_key == plan(NCCL).cache_key


@pytest.mark.parametrize(
    ("environ", "message"),
    [
        ({"HOROVOD_WITH_MPI": "1"}, "libopenmpi-dev"),
        ({"HOROVOD_WITHOUT_GLOO": "1"}, "no way to talk"),
        ({"HOROVOD_WITH_GLOO": "1", "HOROVOD_WITHOUT_GLOO": "1"}, "both 1"),
        ({"HOROVOD_WITHOUT_PYTORCH": "1"}, "unset it"),
        (NCCL, "HOROVOD_GPU_OPERATIONS=NCCL needs.*nvcc"),
    ],
)
def test_an_impossible_request_is_refused_before_the_build(environ, message):
    with pytest.raises(CommandError, match=message):
        plan(environ, torch={"gpu_toolkit": None}, mpi=None)
