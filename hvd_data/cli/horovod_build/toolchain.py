"""What this machine has to build with."""

import os
import platform
import re
import shlex
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from hvd_data.cli.command import CommandError
from hvd_data.cli.processes import capture, version_of

INSTALL_MPI = "install Open MPI (apt install openmpi-bin libopenmpi-dev)"
_INSTALL_COMPILER = "apt install build-essential, or dnf install gcc-c++ make"
_OLDEST_CMAKE = (3, 18)


@dataclass(frozen=True)
class Torch:
    version: str
    commit: str
    cxx_standard: int
    cxx11_abi: bool
    gpu_toolkit: str | None  # the CUDA or ROCm compiler that suits this torch, with its version
    sees_gpu: bool


@dataclass(frozen=True)
class Toolchain:
    python: str
    torch: Torch
    compiler: str
    mpi: str | None
    cpu_features: tuple[str, ...]


def find_toolchain() -> Toolchain:
    if capture([sys.executable, "-m", "pip", "--version"]).status != 0:
        raise CommandError(f"this Python has no pip: run {sys.executable} -m ensurepip")
    compiler = version_of(*compiler_command())
    if compiler is None:
        raise CommandError(
            f"the C++ compiler {shlex.join(compiler_command())!r} does not run: "
            f"install one ({_INSTALL_COMPILER}), or name it in CXX"
        )
    python = [sysconfig.get_config_var("SOABI"), sysconfig.get_platform(), *platform.libc_ver()]
    return Toolchain(
        python=" ".join(python),
        torch=_find_torch(),
        compiler=compiler.partition("\n")[0],
        mpi=find_mpi(),
        cpu_features=_cpu_features(),
    )


def require_build_tools(cxx_standard: int) -> None:
    """Refuse at once what would otherwise fail minutes into the build."""
    if shutil.which("make") is None:
        raise CommandError(f"make is not on the PATH: {_INSTALL_COMPILER}")
    trial = [*compiler_command(), f"-std=c++{cxx_standard}", "-fsyntax-only", "-xc++", os.devnull]
    if capture(trial).status != 0:
        raise CommandError(
            f"this torch needs C++{cxx_standard}, which {trial[0]!r} does not know: "
            "name a newer compiler in CXX"
        )
    header = Path(sysconfig.get_path("include"), "Python.h")
    if not header.is_file():
        raise CommandError(f"{header} is missing: install Python's headers (python3-dev)")


def compiler_command() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def find_mpi() -> str | None:
    """The place and version of an MPI that can both launch and be compiled against."""
    wrapper = shutil.which("mpicxx")
    version = version_of("mpirun")
    # Debian's openmpi-bin has the wrapper, but the headers come with libopenmpi-dev.
    trial = ["mpicxx", "-fsyntax-only", "-include", "mpi.h", "-xc++", os.devnull]
    if wrapper is None or version is None or capture(trial).status != 0:
        return None
    return " ".join([os.path.realpath(wrapper), *version.split()])


def find_cmake() -> str | None:
    """A CMake that is recent enough. HOROVOD_CMAKE is taken at its word."""
    if chosen := os.environ.get("HOROVOD_CMAKE"):
        if version_of(chosen) is None:
            raise CommandError(f"HOROVOD_CMAKE={chosen!r} does not run: correct or unset it")
        return chosen
    version = re.search(r"(\d+)\.(\d+)", version_of("cmake") or "")
    if version is None or tuple(map(int, version.groups())) < _OLDEST_CMAKE:
        return None
    return shutil.which("cmake")


def find_torch_nccl() -> Path | None:
    """The folder of the NCCL that pip installed with torch."""
    folders = (Path(entry, "nvidia", "nccl") for entry in sys.path)
    return next((folder for folder in folders if (folder / "include/nccl.h").is_file()), None)


def cxx_standard_of(torch_folder: Path) -> int:
    """The standard that torch tells CMake projects to use."""
    config = torch_folder / "share" / "cmake" / "Torch" / "TorchConfig.cmake"
    found = re.search(r"CXX_STANDARD\s+(\d+)", config.read_text()) if config.is_file() else None
    if found is None:
        raise CommandError(
            f"{config} is missing or names no C++ standard: install torch from one of its wheels"
        )
    return int(found[1])


def _find_torch() -> Torch:
    try:
        import torch
    except (ImportError, OSError) as error:
        raise CommandError(f"torch does not import ({error}): pip install torch") from error

    if torch.version.cuda:
        toolkit = _gpu_compiler("nvcc", "HOROVOD_CUDA_HOME", "CUDA_HOME", "/usr/local/cuda")
    elif torch.version.hip:
        toolkit = _gpu_compiler("hipcc", "HOROVOD_ROCM_HOME", "ROCM_HOME", "/opt/rocm")
    else:
        toolkit = None
    return Torch(
        version=str(torch.__version__),
        commit=torch.version.git_version,
        cxx_standard=cxx_standard_of(Path(torch.__file__).parent),
        cxx11_abi=torch.compiled_with_cxx11_abi(),
        gpu_toolkit=toolkit,
        sees_gpu=torch.cuda.is_available(),
    )


def _gpu_compiler(name: str, horovod_home: str, home: str, usual_home: str) -> str | None:
    chosen = os.environ.get(horovod_home) or os.environ.get(home)
    candidates = [f"{chosen}/bin/{name}"] if chosen else [name, f"{usual_home}/bin/{name}"]
    return next(filter(None, map(version_of, candidates)), None)


def _cpu_features() -> tuple[str, ...]:
    """The instructions that Horovod compiles in wherever the building machine has them."""
    cpuinfo = Path("/proc/cpuinfo")
    words = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    return tuple(feature for feature in ("avx", "f16c", "fma") if feature in words)
