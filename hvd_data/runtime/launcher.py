"""What the launcher's environment says about this process. Imports nothing heavy."""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass

# Each launcher's variables for rank, size, local rank and local size. The innermost launcher
# comes first: srun may start mpirun or torchrun, and never the other way round.
_VARIABLES = {
    "torchrun": ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
    "horovodrun": ("HOROVOD_RANK", "HOROVOD_SIZE", "HOROVOD_LOCAL_RANK", "HOROVOD_LOCAL_SIZE"),
    "mpirun": (
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ),
    "mpiexec": ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    # SLURM_NTASKS would also be set in a mere allocation, where a script runs once.
    "srun": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
}


@dataclass(frozen=True)
class Place:
    rank: int
    size: int
    local_rank: int
    local_size: int


@dataclass(frozen=True)
class Launch:
    launcher: str
    place: Place


def find_launch(environment: Mapping[str, str] | None = None) -> Launch | None:
    """The launcher that started this process, or None under plain `python`."""
    environment = os.environ if environment is None else environment
    for launcher, names in _VARIABLES.items():
        rank, size, local_rank, local_size = (environment.get(name, "") for name in names)
        if not (rank.isdigit() and size.isdigit()):
            continue
        if launcher == "torchrun" and "TORCHELASTIC_RUN_ID" not in environment:
            continue  # clusters set RANK and WORLD_SIZE for their own ends
        if launcher in ("srun", "mpiexec") and int(size) == 1:
            continue
        as_srun = (rank, size) == tuple(map(environment.get, _VARIABLES["srun"][:2]))
        if launcher == "mpiexec" and as_srun and not local_rank:
            continue  # srun --mpi=pmi2 sets these two as well
        if launcher == "srun":
            if _typed_into_srun_shell(environment):
                continue
            local_size = _tasks_on_this_node(local_size, int(environment.get("SLURM_NODEID", "0")))
        place = Place(int(rank), int(size), int(local_rank or rank), int(local_size or size))
        return Launch(launcher, place)
    return None


def _typed_into_srun_shell(environment: Mapping[str, str]) -> bool:
    """Whether this is a command in the shell of `srun --pty bash`, whose other tasks are gone.

    SLURM_PTY_PORT does not settle it: `srun --pty python` has it too, and so has a step that is
    started from that shell. But only in such a shell does task 0 both read a terminal and give
    each command a process group of its own.
    """
    if "SLURM_PTY_PORT" not in environment or environment["SLURM_PROCID"] != "0":
        return False
    task = environment.get("SLURM_TASK_PID")
    if task is None:
        return True
    on_terminal = os.path.realpath(f"/proc/{task}/fd/0").startswith("/dev/pts/")
    return on_terminal and task != str(os.getpgrp())


def _tasks_on_this_node(tasks_per_node: str, node: int) -> str:
    """Slurm writes "4(x2),3" for two nodes with four tasks and one with three."""
    for tasks, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", tasks_per_node):
        node -= int(repeats or 1)
        if node < 0:
            return str(tasks)
    return ""


def is_elastic() -> bool:
    return os.environ.get("HOROVOD_ELASTIC") == "1"


def is_first_rank() -> bool:
    """Whether this process should be the one that talks. Starts no backend."""
    horovod = sys.modules.get("horovod.torch")
    if horovod is not None and hasattr(horovod, "is_initialized") and horovod.is_initialized():
        return bool(horovod.rank() == 0)
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_rank() == 0)
    launch = find_launch()
    return launch is None or launch.place.rank == 0
