"""What runs inside torch's workers, and how they are started."""

import gc
import multiprocessing
import os
import pickle
import threading
import weakref
from collections.abc import Callable
from multiprocessing.context import BaseContext
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch.multiprocessing
from torch.utils.data import default_collate

from hvd_data.engines.contract import Task
from hvd_data.engines.reading import SampleReader
from hvd_data.engines.shared_batches import SharedBatches
from hvd_data.runtime.world import worker_name
from hvd_data.seeding import generators_kept

_SPARE_DESCRIPTORS = 8


class TaskDataset:
    """The inner `DataLoader`'s dataset: indexed by a task, it gives `[batch, errors]`.

    It is what `get_worker_info().dataset` shows, so all else goes to the user's dataset.
    """

    def __init__(
        self, reader: SampleReader, collate_fn: Callable[[list[Any]], Any], in_workers: bool
    ) -> None:
        vars(self)["_hvd_data"] = (reader, collate_fn, in_workers)
        vars(self)["_hvd_data_batches"] = SharedBatches()

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        return type(self._hvd_data[0].dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskDataset, self._hvd_data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hvd_data[0].dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._hvd_data[0].dataset, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._hvd_data[0].dataset, name)

    def __len__(self) -> int:
        return len(self._hvd_data[0].dataset)

    def __getitem__(self, task: Any) -> Any:
        reader, collate_fn, in_workers = self._hvd_data
        if not isinstance(task, Task):
            return reader.dataset[task]
        if in_workers:
            if collate_fn is default_collate:
                collate_fn = self._hvd_data_batches.collate
            delivery = reader.read_batch(task, collate_fn)
            return _Pickled([delivery.batch, delivery.errors])
        with generators_kept():
            delivery = reader.read_batch(task, collate_fn)
        return [delivery.batch, delivery.errors]


class _Pickled:
    """A value that is pickled now, and arrives as itself.

    A queue pickles in a thread that drops the value on failure (a full /dev/shm, no descriptors,
    an unpicklable batch), and the loop would wait for it for ever.
    """

    def __init__(self, value: Any) -> None:
        self._bytes = bytes(ForkingPickler.dumps(value))
        # Handing the tensors over takes descriptors too, in a thread that cannot report either.
        spares: list[int] = []
        try:
            while len(spares) < _SPARE_DESCRIPTORS:
                spares.append(os.open(os.devnull, os.O_RDONLY))
        finally:
            for descriptor in spares:
                os.close(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._bytes,)


def unchanged(value: Any) -> Any:
    return value


def start_worker(worker_init_fn: Callable[[int], None] | None, worker_id: int) -> None:
    gc.freeze()  # a collection would write to, and so copy, every page of the parent's objects
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if worker_init_fn is not None:
        worker_init_fn(worker_id)


def _exit_with_parent() -> None:
    """Left to torch, a worker whose rank was killed can block on its full pipe for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class WorkerContext(BaseContext):
    """The user's multiprocessing context, with workers that know their rank's place."""

    def __init__(self, context: Any) -> None:
        self._context = context or torch.multiprocessing.get_context()
        self._processes: weakref.WeakSet[Any] = weakref.WeakSet()

    def Process(self, **arguments: Any) -> Any:
        process = self._context.Process(name=worker_name(), **arguments)
        self._processes.add(process)
        return process

    def terminate_workers(self) -> None:
        """Torch would wait five seconds for each one that is stuck."""
        for process in self._processes:
            process.terminate()

    def Queue(self, maxsize: int = 0) -> Any:
        return self._context.Queue(maxsize)

    def Event(self) -> Any:
        return self._context.Event()

    def get_start_method(self, allow_none: bool = False) -> Any:
        return self._context.get_start_method(allow_none)
