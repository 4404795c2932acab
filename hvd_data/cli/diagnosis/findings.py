"""From facts to findings. A fault stops a job; a warning slows or limits it."""

from dataclasses import dataclass
from typing import Literal

from hvd_data.cli.diagnosis.probe import Facts
from hvd_data.cli.horovod_build.toolchain import INSTALL_MPI

_INSTALL = "run `hvd-data install-horovod`"
_INSTALL_FOR_GPU = "run `HOROVOD_GPU_OPERATIONS=NCCL hvd-data install-horovod`"

# A worker keeps two batches in shared memory; 64 float images of 224 x 224 take 39 MB.
_ENOUGH_SHM_BYTES = 2**30
_ENOUGH_DESCRIPTORS = 1024


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "fault", "skipped"]
    detail: str
    cure: str | None = None


def judge_torch(torch: Facts) -> Finding:
    if "error" in torch:
        return Finding("torch", "fault", torch["error"], "pip install --force-reinstall torch")
    return Finding("torch", "ok", f"{torch['version']}, GPUs: {torch['gpus']}")


def judge_torchvision(torchvision: Facts) -> Finding:
    if "error" in torchvision:
        cure = "install torch and torchvision in one pip command, from one index"
        return Finding("torchvision", "fault", torchvision["error"], cure)
    return Finding("torchvision", "ok", torchvision["version"])


def judge_horovod(installed: Facts | None, horovod: Facts, torch: Facts) -> Finding:
    if installed is None:
        return Finding("Horovod", "fault", "not installed", _INSTALL)
    built_for = installed["built_for"]
    detail = installed["version"] + (f", built for torch {built_for}" if built_for else "")
    if built_for and built_for != torch.get("version", built_for):
        detail += f", but torch is {torch['version']}"
        return Finding("Horovod", "fault" if "error" in horovod else "warning", detail, _INSTALL)
    if "error" in horovod:
        return Finding("Horovod", "fault", f"{detail}: {horovod['error']}", _INSTALL)
    return Finding("Horovod", "ok", detail)


def judge_mpi(horovod: Facts, mpirun_version: str | None) -> Finding:
    mpirun = mpirun_version and mpirun_version.partition("\n")[0]
    if "error" in horovod:
        return Finding("MPI", "skipped", mpirun or "no mpirun")
    if horovod["mpi"] and mpirun:
        return Finding("MPI", "ok", mpirun)
    if horovod["mpi"]:
        cure = f"put it on the PATH or {INSTALL_MPI}; or {_INSTALL} to do without MPI"
        return Finding("MPI", "fault", "horovodrun will call mpirun, which does not run", cure)
    if mpirun:
        cure = f"with MPI's headers installed (apt install libopenmpi-dev), {_INSTALL}"
        return Finding("MPI", "warning", "mpirun is here, but Horovod was built without it", cure)
    return Finding("MPI", "ok", "not installed, so horovodrun uses Gloo")


def judge_gloo(horovod: Facts) -> Finding:
    if "error" in horovod:
        return Finding("Gloo", "skipped", "needs Horovod")
    if horovod["gloo"]:
        return Finding("Gloo", "ok", "built")
    return Finding("Gloo", "warning", "not built, so elastic jobs cannot run", _INSTALL)


def judge_nccl(horovod: Facts, torch: Facts) -> Finding:
    if "error" in horovod:
        return Finding("NCCL", "skipped", "needs Horovod")
    if horovod["nccl"]:
        return Finding("NCCL", "ok", "built")
    if not torch.get("gpus"):
        return Finding("NCCL", "ok", "not built, and there is no GPU that needs it")
    if horovod["gpu"]:
        return Finding("NCCL", "warning", "not built, so GPUs exchange slowly", _INSTALL_FOR_GPU)
    cure = f"{_INSTALL_FOR_GPU}, or hide the GPUs with CUDA_VISIBLE_DEVICES="
    return Finding("NCCL", "fault", "this Horovod refuses tensors on the GPU", cure)


def judge_core(core: Facts) -> Finding:
    if "error" in core:
        cure = core.get("cure", "install hvd_data again")
        return Finding("fast path", "warning", core["error"], cure)
    return Finding("fast path", "ok", core["features"])


def judge_cores(usable: int, present: int) -> Finding:
    detail = f"{usable} usable of {present}"
    if usable == 1 < present:
        cure = "give the job more: --cpus-per-task under Slurm, --cpus under Docker"
        return Finding("cores", "warning", f"{detail}, for both training and loading", cure)
    return Finding("cores", "ok", detail)


def judge_shm(free_bytes: int | None) -> Finding:
    detail = "missing" if free_bytes is None else f"{free_bytes // 2**20:,} MiB free"
    if free_bytes is not None and free_bytes >= _ENOUGH_SHM_BYTES:
        return Finding("/dev/shm", "ok", detail)
    cure = "enlarge it: docker run --shm-size 2g, or mount -o remount,size=2g /dev/shm"
    return Finding("/dev/shm", "warning", f"{detail}, and workers pass batches through it", cure)


def judge_descriptors(limit: int) -> Finding:
    if limit < 0:
        return Finding("descriptors", "ok", "no limit")
    if limit >= _ENOUGH_DESCRIPTORS:
        return Finding("descriptors", "ok", f"{limit:,} open files")
    detail = f"{limit} open files, and each tensor from a worker takes one"
    return Finding("descriptors", "warning", detail, "run `ulimit -n 4096` before the job")
