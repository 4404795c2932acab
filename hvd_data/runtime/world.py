"""Who this process is in the job, and the one collective that the package needs."""

import contextlib
import functools
import io
import multiprocessing
import os
import sys
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from hvd_data.arguments import whole_number
from hvd_data.runtime import torch_mpi, torch_store, waiting
from hvd_data.runtime.launcher import Launch, Place, find_launch, is_elastic
from hvd_data.runtime.polling import yield_when_idle

_ALONE = Place(rank=0, size=1, local_rank=0, local_size=1)
_WORKER_PREFIX = "hvd_data-worker:"

# Kept so that a script that has shut Horovod down is not started again by a question.
_last_horovod_place: Place | None = None


class World:
    """A process's place in a job. `hvd_data.init()` returns the running job's.

    One that you build yourself is detached: it acts as that rank, and never communicates.

    Args:
        rank: The rank to act as, from 0.
        size: The number of ranks.
    """

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        size = whole_number("size", size, 1)
        rank = whole_number("rank", rank, 0)
        if rank >= size:
            raise ValueError(f"rank={rank} is outside a world of size {size}: use 0 to {size - 1}")
        self._place = Place(rank, size, local_rank=0, local_size=1)

    def _locate(self) -> tuple[str, Place]:
        return "detached", self._place

    @property
    def backend(self) -> str:
        """One of "horovod", "torch", "single" and "detached"."""
        return self._locate()[0]

    @property
    def rank(self) -> int:
        """This process's number in the job, from 0."""
        return self._locate()[1].rank

    @property
    def size(self) -> int:
        """The number of processes in the job."""
        return self._locate()[1].size

    @property
    def local_rank(self) -> int:
        """This process's number among those on its host, from 0."""
        return self._locate()[1].local_rank

    @property
    def local_size(self) -> int:
        """The number of the job's processes on this host."""
        return self._locate()[1].local_size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, World) and self._locate() == other._locate()

    def __hash__(self) -> int:
        return hash((type(self), self._place))

    def __repr__(self) -> str:
        return f"World(rank={self.rank}, size={self.size}, backend={self.backend!r})"


class _JobWorld(World):
    """Reads its values anew each time: an elastic job changes them, and a backend may start."""

    def _locate(self) -> tuple[str, Place]:
        return _locate_job()


_JOB = _JobWorld()


def init() -> World:
    """Join the job that this process was started in, and return its `World`.

    Under horovodrun, mpirun or srun it starts Horovod, unless Horovod or torch.distributed is
    running already. You may call it any number of times.
    """
    if (launch := _launch_awaiting_horovod()) is not None:
        _start_horovod(launch)
    _locate_job()  # which checks Horovod's size against the launcher's
    return _JOB


def job_world(communicates: bool = True) -> World:
    """The job's world, for a constructor: the script may yet start `torch.distributed`.

    So Horovod is started only where it is evidently meant. Until a backend runs, the launcher's
    variables say who this process is, and the first exchange calls `init()`.
    """
    if (launch := _launch_awaiting_horovod()) is None:
        return _JOB
    is_imported = hasattr(sys.modules.get("horovod.torch"), "init")
    if not communicates or launch.launcher == "srun":
        return init() if is_imported else _JOB
    if launch.launcher != "horovodrun" and not is_elastic():
        try:
            _import_horovod()
        except Exception:
            return _JOB
    return init()


def local_size() -> int:
    """How many of the job's ranks share this host. Starts no backend."""
    return _JOB.local_size


def resolve_world(rank: int | None, size: int | None) -> World:
    """The job's world, or a detached one where an explicit rank or size differs from it."""
    if rank is not None and size is not None and not _could_be_job_size(size):
        return World(rank, size)
    job = job_world()
    chosen = World(job.rank if rank is None else rank, job.size if size is None else size)
    return job if (chosen.rank, chosen.size) == (job.rank, job.size) else chosen


def _could_be_job_size(size: int) -> bool:
    """Starts no backend. Ranks are left out of it, since all must start Horovod or none."""
    launch = find_launch()
    started = _running_horovod() or _last_horovod_place or _torch_is_running() or _in_worker()
    return bool(started) or is_elastic() or launch is None or launch.place.size == size


def init_horovod_if_imported() -> None:
    """For scripts that go on to call `hvd.rank()`, even as a single process."""
    horovod = sys.modules.get("horovod.torch")
    if init().backend == "single" and hasattr(horovod, "init") and not _in_child_process():
        sys.modules["horovod.torch"].init()


def worker_name() -> str:
    """A process name that carries this rank's place to a worker.

    It is the one thing that reaches a spawned or forkserver worker before it re-imports the script.
    """
    backend, place = _locate_job()
    return _WORKER_PREFIX + ":".join(map(str, (backend, *astuple(place))))


def refuse_in_horovod_state(kind: type, refusal: Callable[[Any], Any]) -> None:
    """Have Horovod's own `TorchState` call `refusal` when it is given an instance of `kind`."""
    state = sys.modules.get("horovod.torch.elastic.state")
    if state is not None and (kind, refusal) not in state.get_handler_registry():
        state.set_handler_registry([*state.get_handler_registry(), (kind, refusal)])


def exchange(world: World, name: str, payload: bytes) -> list[bytes]:
    """Every rank's payload, in rank order, or an error after `HVD_DATA_TIMEOUT` seconds."""
    if world.size == 1:
        return [payload]
    if world.backend == "horovod":
        init()
    wait_until = functools.partial(waiting.wait_until, world.rank)
    if world.backend == "torch" and not _in_worker():
        transport = (
            torch_mpi if _torch_is_running() and dist.get_backend() == "mpi" else torch_store
        )
        return list(transport.exchange(payload, world.rank, world.size, wait_until))
    horovod = _running_horovod()
    if world.backend == "detached" or horovod is None or _in_worker():
        raise RuntimeError(
            f"{world!r} cannot reach other ranks from here: a detached world, a worker process "
            "and a Horovod that was shut down never communicate. Use the world of "
            "hvd_data.init() in the rank's main process, or pass shard=False."
        )
    framed = bytearray(len(payload).to_bytes(8, "little") + payload)
    try:
        with torch.inference_mode(False):  # or Horovod's thread could not resize the output
            tensor = torch.from_numpy(np.frombuffer(framed, dtype=np.uint8))
            handle = horovod.allgather_async(tensor, name=f"hvd_data.{name}")
        wait_until(lambda: horovod.poll(handle))
        received = io.BytesIO(horovod.synchronize(handle).numpy())
    except horovod.HorovodInternalError as error:
        # The type stays, since an elastic job recovers from it.
        message = f"Another rank ended or failed while rank {world.rank} waited for it. "
        raise horovod.HorovodInternalError(message + waiting.ALONE_ADVICE) from error
    return [received.read(int.from_bytes(received.read(8), "little")) for _ in range(world.size)]


def _locate_job() -> tuple[str, Place]:
    if _in_worker():
        _, backend, *numbers = multiprocessing.current_process().name.split(":")
        return backend, Place(*map(int, numbers))
    launch = find_launch()
    if (horovod := _running_horovod()) is not None:
        return "horovod", _horovod_place(horovod, launch)
    if _torch_is_running():
        return "torch", _torch_place(launch)
    if launch is None:
        return "single", _ALONE
    if launch.launcher == "torchrun":
        return "torch", launch.place
    if launch.place.size == 1 and not (_last_horovod_place or is_elastic() or _in_child_process()):
        return "single", _ALONE
    return "horovod", _last_horovod_place or launch.place


def _launch_awaiting_horovod() -> Launch | None:
    """The launch, if no backend serves it yet and this process may start one."""
    launch = find_launch()
    has_backend = _running_horovod() or _last_horovod_place or _torch_is_running()
    if launch is None or launch.launcher == "torchrun" or has_backend:
        return None
    return None if _in_worker() or _in_child_process() else launch


def _start_horovod(launch: Launch) -> None:
    try:
        horovod = _import_horovod()
    except Exception as error:
        if launch.place.size == 1 and not is_elastic():
            return
        raise RuntimeError(
            f"{launch.launcher} started {launch.place.size} processes, but Horovod cannot be "
            f"used ({error}) and torch.distributed has not been started, so each would train "
            "alone. Call torch.distributed.init_process_group() before this point, or run "
            "`hvd-data install-horovod` in this environment."
        ) from error
    yield_when_idle()
    horovod.init()


def _import_horovod() -> Any:
    with contextlib.redirect_stdout(io.StringIO()):  # an unbuilt one prints advice that misleads
        import horovod.torch
    if not hasattr(horovod.torch, "init"):
        raise ImportError("it is installed without its PyTorch extension")
    return horovod.torch


def _running_horovod() -> Any:
    horovod: Any = sys.modules.get("horovod.torch")
    return horovod if hasattr(horovod, "is_initialized") and horovod.is_initialized() else None


def _torch_is_running() -> bool:
    return dist.is_available() and dist.is_initialized()


def _horovod_place(horovod: Any, launch: Launch | None) -> Place:
    global _last_horovod_place
    place = Place(horovod.rank(), horovod.size(), horovod.local_rank(), horovod.local_size())
    if place.size == 1 and launch is not None and launch.place.size > 1 and not is_elastic():
        cure = (
            "Start the script with horovodrun, or leave hvd.init() out."
            if launch.launcher == "torchrun"
            else "It was built without this launcher's MPI: run `hvd-data install-horovod` with "
            "that MPI on the PATH, or start the job with horovodrun (with srun, try --mpi=pmix)."
        )
        raise RuntimeError(
            f"{launch.launcher} started {launch.place.size} processes, but Horovod reports "
            f"size 1, so each would train alone as rank 0. {cure}"
        )
    _last_horovod_place = place
    return place


def _torch_place(launch: Launch | None) -> Place:
    rank, size = dist.get_rank(), dist.get_world_size()
    if launch is not None and launch.place.size == size:
        return Place(rank, size, launch.place.local_rank, launch.place.local_size)
    local_rank = int(os.environ.get("LOCAL_RANK", rank))
    return Place(rank, size, local_rank, int(os.environ.get("LOCAL_WORLD_SIZE", size)))


def _in_worker() -> bool:
    return multiprocessing.current_process().name.startswith(_WORKER_PREFIX)


def _in_child_process() -> bool:
    """Whether multiprocessing started this process; it has no parent yet while it re-imports."""
    importing = getattr(multiprocessing.current_process(), "_inheriting", False)
    return importing or multiprocessing.parent_process() is not None
