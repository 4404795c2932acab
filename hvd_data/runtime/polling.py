"""Keeping Horovod's idle polling from taking the loader's cores. Imports nothing heavy."""

import contextlib
import os
import re
import shutil
from pathlib import Path

_SETTING = "mpi_yield_when_idle"
_FILE_VARIABLES = ("mca_base_param_files", "mca_param_files", "mca_base_envar_file_prefix")


def yield_when_idle() -> None:
    """Have a rank that spins in Open MPI give way, unless the user has chosen.

    Open MPI reads the variable in `MPI_Init`, so it counts only before Horovod starts.
    """
    started_for_open_mpi = "OMPI_COMM_WORLD_SIZE" in os.environ or "SLURM_PROCID" in os.environ
    # The variable would override the files.
    if started_for_open_mpi and not any(map(_has_setting, _parameter_files())):
        os.environ.setdefault(f"OMPI_MCA_{_SETTING}", "1")


def _parameter_files() -> list[str]:
    files = ["~/.openmpi/mca-params.conf", "/etc/openmpi/openmpi-mca-params.conf"]
    if mpirun := shutil.which("mpirun"):
        files.append(str(Path(mpirun).resolve().parent.parent / "etc/openmpi-mca-params.conf"))
    for name in _FILE_VARIABLES:
        files += re.findall("[^,:]+", os.environ.get(f"OMPI_MCA_{name}", ""))
    return files


def _has_setting(file: str) -> bool:
    with contextlib.suppress(OSError):
        lines = Path(os.path.expanduser(file)).read_bytes().splitlines()
        return any(_SETTING.encode() in line.partition(b"#")[0] for line in lines)
    return False
