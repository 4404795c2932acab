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
from torch.utils.data import IterableDataset, default_collate, get_worker_info

from hvd_data.native.memory import BatchMemory
from hvd_data.pipeline.batch import Batch
from hvd_data.pipeline.collating import collated
from hvd_data.pipeline.reading import Reader
from hvd_data.pipeline.shipping import Shipment, Stowage
from hvd_data.runtime.forking import reopen_files
from hvd_data.runtime.world import worker_name

_SPARE_DESCRIPTORS = 8


class BatchDataset:
    """The inner `DataLoader`'s dataset: indexed by a batch's record, it fills that in.

    It is what `get_worker_info().dataset` shows, so all else goes to the user's dataset.
    """

    _hvd_data_reader: Reader

    def __init__(self, reader: Reader) -> None:
        vars(self)["_hvd_data_reader"] = reader

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        """Only in a worker, or the inner `DataLoader` would iterate a stream itself."""
        is_stream = isinstance(dataset := self._hvd_data_reader.dataset, IterableDataset)
        is_own_worker = (worker := get_worker_info()) is not None and id(worker.dataset) == id(self)
        return BatchDataset if is_stream and not is_own_worker else type(dataset)

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchDataset, (self._hvd_data_reader,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hvd_data_reader.dataset, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._hvd_data_reader.dataset, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._hvd_data_reader.dataset, name)

    def __len__(self) -> int:
        return len(self._hvd_data_reader.dataset)

    def __getitem__(self, key: Any) -> Any:
        reader = self._hvd_data_reader
        if not isinstance(key, Batch):
            return reader.dataset[key]
        # The other strategy is chosen to save descriptors.
        if torch.multiprocessing.get_sharing_strategy() != "file_descriptor":  # type: ignore[no-untyped-call]
            return _Pickled(reader.read(key))
        memory = vars(self).setdefault("_hvd_data_memory", BatchMemory())
        if reader.collate_fn is default_collate:
            reader.collate_fn = collated
        stowage = Stowage(memory, key.size)
        if reader.collate_fn is collated and reader.is_batched:
            reader.stow = stowage.stowed
        return _Pickled(Shipment(reader.read(key), memory, stowage))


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


def start_worker(
    offsets: dict[int, int], worker_init_fn: Callable[[int], None] | None, worker_id: int
) -> None:
    reopen_files(offsets)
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
