"""What the launcher's environment says about this process. Imports nothing heavy."""

import os
import re
import sys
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


def find_launch() -> Launch | None:
    """The launcher that started this process, or None under plain `python`."""
    for launcher, names in _VARIABLES.items():
        rank, size, local_rank, local_size = (os.environ.get(name, "") for name in names)
        if not (rank.isdigit() and size.isdigit()):
            continue
        if launcher == "torchrun" and "TORCHELASTIC_RUN_ID" not in os.environ:
            continue  # clusters set RANK and WORLD_SIZE for their own ends
        if launcher in ("srun", "mpiexec") and int(size) == 1:
            continue
        if launcher == "srun":
            local_size = _tasks_on_this_node(local_size)
        place = Place(int(rank), int(size), int(local_rank or rank), int(local_size or size))
        return Launch(launcher, place)
    return None


def _tasks_on_this_node(tasks_per_node: str) -> str:
    """Slurm writes "4(x2),3" for two nodes with four tasks and one with three."""
    node = int(os.environ.get("SLURM_NODEID", "0"))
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
