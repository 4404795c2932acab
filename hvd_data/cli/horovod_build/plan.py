"""What to build on this toolchain, and the name that the result is cached under."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from hvd_data.cli.allreduce import Controller
from hvd_data.cli.command import CommandError
from hvd_data.cli.horovod_build.edits import Edit, edits_for
from hvd_data.cli.horovod_build.toolchain import INSTALL_MPI, Toolchain

HOROVOD_VERSION = "0.28.1"
SOURCE_SHA256 = "92a43f5a94c43907a56805bad15f19700c62ffc83b7ca483f9e104e229f67ef0"

# Every variable reaches the build. These change its result; HOROVOD_CYCLE_TIME and its like do not.
_HOROVOD_PREFIXES = tuple(
    f"HOROVOD_{start}"
    for start in (
        *("ALLOW_MIXED", "BUILD_", "CPU_OPERATIONS", "CUDA_", "DEBUG", "GPU", "LOCAL_VERSION"),
        *("NCCL_", "NVTX_", "RCCL_", "ROCM_", "SKIP_COMPILE", "WITH"),
    )
)
_COMPILER_VARIABLES = frozenset(
    ["CC", "CCL_ROOT", "CMAKE_PREFIX_PATH", "CUDAFLAGS", "CXX", "CXXFLAGS", "LDFLAGS", "MPI_HOME"]
)


@dataclass(frozen=True)
class Plan:
    toolchain: Toolchain
    controllers: tuple[Controller, ...]
    gpu: bool
    settings: dict[str, str]
    edits: tuple[Edit, ...]

    @property
    def cache_key(self) -> str:
        facts = asdict(self)
        # A login node and a compute node can share the build that was asked for.
        del facts["toolchain"]["torch"]["sees_gpu"]
        if not self.gpu:
            del facts["toolchain"]["torch"]["gpu_toolkit"]
        if "mpi" not in self.controllers:
            del facts["toolchain"]["mpi"]
        if "HOROVOD_BUILD_ARCH_FLAGS" in self.settings:
            del facts["toolchain"]["cpu_features"]
        text = json.dumps([SOURCE_SHA256, facts], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def make_plan(toolchain: Toolchain, environ: Mapping[str, str]) -> Plan:
    chosen = {
        name: value
        for name, value in environ.items()
        if value and (name.startswith(_HOROVOD_PREFIXES) or name in _COMPILER_VARIABLES)
    }
    controllers = _controllers(toolchain, chosen)
    gpu = _wants_gpu(toolchain, chosen)
    defaults = ["WITH_PYTORCH", "WITHOUT_TENSORFLOW", "WITHOUT_MXNET"]
    defaults.append("WITH_MPI" if "mpi" in controllers else "WITHOUT_MPI")
    defaults.append("WITH_GLOO" if "gloo" in controllers else "WITHOUT_GLOO")
    if not gpu:
        defaults.append("WITHOUT_NVTX")
    # A default gives way to the user's opposite, such as HOROVOD_WITH_TENSORFLOW=1.
    settings = {
        f"HOROVOD_{name}": "1"
        for name in defaults
        if chosen.get("HOROVOD_" + name.replace("WITHOUT_", "WITH_")) != "1"
    }
    if gpu and environ.get("CUDA_HOME"):
        settings["HOROVOD_CUDA_HOME"] = environ["CUDA_HOME"]
    edits = edits_for(toolchain.torch.cxx_standard, gpu)
    return Plan(toolchain, controllers, gpu, settings | chosen, edits)


def _controllers(toolchain: Toolchain, chosen: Mapping[str, str]) -> tuple[Controller, ...]:
    def is_on(name: str) -> bool:
        return chosen.get(f"HOROVOD_{name}") == "1"

    if is_on("WITHOUT_PYTORCH"):
        raise CommandError("HOROVOD_WITHOUT_PYTORCH=1 leaves out what hvd_data needs: unset it")
    for part in ("MPI", "GLOO"):
        if is_on(f"WITH_{part}") and is_on(f"WITHOUT_{part}"):
            raise CommandError(
                f"HOROVOD_WITH_{part} and HOROVOD_WITHOUT_{part} are both 1: unset one"
            )
    if is_on("WITH_MPI") and toolchain.mpi is None:
        raise CommandError(
            f"HOROVOD_WITH_MPI=1, but mpirun or mpi.h is missing: {INSTALL_MPI}, or unset it"
        )
    controllers: list[Controller] = []
    if toolchain.mpi is not None and not is_on("WITHOUT_MPI"):
        controllers.append("mpi")
    if not is_on("WITHOUT_GLOO"):
        controllers.append("gloo")
    if not controllers:
        raise CommandError("HOROVOD_WITHOUT_GLOO=1 and no MPI leave ranks no way to talk: unset it")
    return tuple(controllers)


def _wants_gpu(toolchain: Toolchain, chosen: Mapping[str, str]) -> bool:
    torch = toolchain.torch
    asked = sorted(name for name in chosen if name.startswith("HOROVOD_GPU"))
    if asked and torch.gpu_toolkit is None:
        raise CommandError(
            f"{asked[0]}={chosen[asked[0]]} needs a GPU build of torch (this is {torch.version}) "
            "and its toolkit's compiler: put nvcc on the PATH or set HOROVOD_CUDA_HOME, or unset it"
        )
    return bool(asked) or (torch.sees_gpu and torch.gpu_toolkit is not None)
