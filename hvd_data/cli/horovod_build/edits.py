"""The changes that make Horovod's last release build and run with today's tools."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# Older standard libraries pulled these in by accident. From GCC 13 on they must be asked for.
_ASSUMED_HEADERS = ("algorithm", "array", "cstdint", "limits", "stdexcept", "string")


@dataclass(frozen=True)
class Edit:
    file: str
    pattern: str
    replacement: str


def edits_for(cxx_standard: int, gpu: bool) -> tuple[Edit, ...]:
    includes = " ".join(f"-include {header}" for header in _ASSUMED_HEADERS)
    standard = rf"\g<1>{cxx_standard}"
    edits = (
        # torch's headers need its own standard, and the bundled Gloo links only if it has the same.
        Edit("CMakeLists.txt", r"(CMAKE_CXX_STANDARD )14", standard),
        Edit("horovod/torch/CMakeLists.txt", r"(CMAKE_CXX_STANDARD )14", standard),
        Edit("CMakeLists.txt", r"-ftree-vectorize", rf"\g<0> {includes}"),
        # New compilers reject a template that assigns to const members, even an unused one.
        Edit(
            "third_party/flatbuffers/include/flatbuffers/stl_emulation.h",
            r"const (?=data_;|size_type count_;)",
            "",
        ),
        # CMake 4 refuses projects written for versions before 3.5.
        Edit("third_party/gloo/CMakeLists.txt", r"VERSION 2\.8\.12", "VERSION 3.10"),
        # A process set ignores the job's network interface and goes by the host's name. Gloo
        # crashes where that name does not resolve, as in many containers.
        Edit(
            "horovod/common/gloo/gloo_context.cc",
            r"(?s)::InitializeForProcessSet\(.*?\.iface = ",
            r"\g<0>global_context.",
        ),
        # Python 3.12 has no distutils.
        Edit(
            "horovod/torch/CMakeLists.txt",
            r'from distutils[^"]*',
            "import sysconfig; print(sysconfig.get_path('include'))",
        ),
        Edit("horovod/runner/js_run.py", r"distutils.spawn import", "shutil import which as"),
        # A shell between horovodrun and mpirun would die of SIGTERM, and leave the job running.
        Edit("horovod/runner/mpi_run.py", r"'-c', (?=mpirun_command\])", r"\g<0>'exec ' + "),
        # setuptools would fetch these by itself, past pip's settings. The build needs none.
        Edit("setup.py", r"setup_requires=.*", ""),
        # Debugging information costs a minute, and most of the wheel's size.
        Edit("setup.py", r"RelWithDebInfo", "Release"),
    )
    if gpu:
        return (
            *edits,
            # CUDA 13's headers need C++17.
            Edit("horovod/common/ops/cuda/CMakeLists.txt", r"(CUDA_STANDARD )11", r"\g<1>17"),
            # The NCCL that pip installs with torch has no libnccl.so.
            Edit("cmake/Modules/FindNCCL.cmake", r'LIBNAME (?="nccl")', r"\g<0>libnccl.so.2 "),
        )
    return (
        *edits,
        # Otherwise any GPU compiler on the machine starts a GPU build.
        Edit("cmake/Modules/FindPytorch.cmake", r'"\$\{(Pytorch_(CUDA|ROCM))\}" \1', r"FALSE \1"),
        Edit("CMakeLists.txt", r"(?s)include\(CheckLanguage\).*?(?=macro\(ADD_CUDA\))", ""),
    )


def apply_edits(source: Path, edits: Iterable[Edit]) -> None:
    for edit in edits:
        file = source / edit.file
        text, count = re.subn(edit.pattern, edit.replacement, file.read_text(encoding="utf-8"))
        if count == 0:
            raise ValueError(f"nothing in {file} matches {edit.pattern!r}")
        file.write_text(text, encoding="utf-8")
