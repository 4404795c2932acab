import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from hvd_data.cli.command import CommandError
from hvd_data.cli.horovod_build import toolchain


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Empties the PATH, and gives a function that puts a script there."""
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("CXX", "HOROVOD_CMAKE"):
        monkeypatch.delenv(name, raising=False)

    def add(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    return add


def test_the_standard_is_the_one_that_torch_builds_extensions_with():
    folder = Path(find_spec("torch").origin).parent
    flags = re.findall(r"-std=c\+\+(\d+)", (folder / "utils" / "cpp_extension.py").read_text())
    assert toolchain.cxx_standard_of(folder) == int(max(flags, key=flags.count))


def test_only_a_recent_cmake_counts(program):
    assert toolchain.find_cmake() is None
    program("cmake", "echo cmake version 3.9.6")
    assert toolchain.find_cmake() is None
    cmake = program("cmake", "echo cmake version 4.0.1")
    assert toolchain.find_cmake() == cmake


def test_mpi_counts_only_with_its_launcher_and_headers(program):
    assert toolchain.find_mpi() is None
    program("mpicxx", "exit 0")
    assert toolchain.find_mpi() is None
    program("mpirun", "echo Open MPI 4.1.4")
    assert "Open MPI 4.1.4" in toolchain.find_mpi()
    program("mpicxx", "echo mpi.h: No such file; exit 1")
    assert toolchain.find_mpi() is None


def test_a_missing_tool_is_named(program, monkeypatch):
    with pytest.raises(CommandError, match=r"compiler 'c\+\+' does not run.*build-essential"):
        toolchain.find_toolchain()
    with pytest.raises(CommandError, match="make is not on the PATH"):
        toolchain.require_build_tools(20)
    monkeypatch.setenv("HOROVOD_CMAKE", "/nowhere/cmake")
    with pytest.raises(CommandError, match="/nowhere/cmake"):
        toolchain.find_cmake()


def test_an_old_compiler_is_refused(program):
    program("make", "exit 0")
    program("c++", "exit 1")
    with pytest.raises(CommandError, match=r"needs C\+\+20.*CXX"):
        toolchain.require_build_tools(20)
