"""How a stream is divided among the ranks, which depends on the library that it is from.

The names that are looked for are pinned by tests/streams.
"""

import contextlib
import os
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import IterDataPipe, get_worker_info, graph_settings

from hvd_data.libraries import class_in
from hvd_data.order.keys import Purpose, derive
from hvd_data.runtime.contents import reachable
from hvd_data.seeding.own_generators import OwnGenerators

_EPOCHS_A_SEED = 1 << 24  # Hugging Face shuffles by the epoch alone


class Stream:
    """Any `IterableDataset`."""

    seeds_itself = False  # whether its own generators must be left alone
    follows_epochs = True  # whether the loader calls its `set_epoch`
    shards: int | None = None  # a hash of the files that this rank reads, if it reads them all
    reaches_workers = True  # unless it is known not to divide itself among them

    def __init__(self, dataset: Any, presharded: bool) -> None:
        self.dataset = dataset
        self.is_divided = presharded  # or else each rank keeps every size-th sample
        self.name = "presharded" if presharded else "every size-th sample"  # ranks must agree
        methods = (getattr(dataset, name, None) for name in ("state_dict", "load_state_dict"))
        self.has_state = all(map(callable, methods))

    def share(self, rank: int, size: int, seed: int, epoch: int) -> Any:
        """The dataset that this rank iterates."""
        return self.dataset

    def forget_state(self, share: Any) -> None:
        """After the first read from a state that was loaded."""

    def reading(self, rank: int, size: int) -> contextlib.AbstractContextManager[None]:
        """Goes around the reads."""
        return contextlib.nullcontext()


class DataPipeStream(Stream):
    """torch's own `DataLoader` tells one of these its seed and its worker."""

    seeds_itself = True

    def share(self, rank: int, size: int, seed: int, epoch: int) -> Any:
        if (worker := get_worker_info()) is not None:
            graph_settings.apply_sharding(self.dataset, worker.num_workers, worker.id)
        seeds = torch.Generator().manual_seed(derive(Purpose.STREAM, seed, epoch))
        return graph_settings.apply_random_seed(self.dataset, seeds)


class HuggingFaceStream(Stream):
    seeds_itself = True

    def __init__(self, dataset: Any, presharded: bool) -> None:
        parts = {type(part).__name__: part for part in reachable(dataset)}
        split = parts.get("DistributedConfig")
        self._is_split = presharded or (split is not None and split.world_size > 1)
        # These choose other samples once the shards are divided, or shuffled for another epoch.
        is_cut = not parts.keys().isdisjoint(["SkipExamplesIterable", "TakeExamplesIterable"])
        super().__init__(dataset, self._is_split or not is_cut)
        self.follows_epochs = not is_cut
        if not (self._is_split or is_cut):  # each rank shuffles the shards before it takes its own
            self.name = f"by shards, shuffled from {OwnGenerators(dataset).digest():08x}"
        self._shuffles = "BufferShuffledExamplesIterable" in parts
        # Its state leaves out the samples that wait in a shuffle's buffer.
        self.has_state = not (self._shuffles or is_cut)

    def share(self, rank: int, size: int, seed: int, epoch: int) -> Any:
        from datasets.distributed import split_dataset_by_node

        place = (0, 1) if self._is_split else (rank, size)
        offset = _EPOCHS_A_SEED * (seed % _EPOCHS_A_SEED) if self._shuffles else 0
        if not self.follows_epochs or (place[1] == 1 and not offset):
            return self.dataset
        if self.dataset._starting_state_dict:
            raise ValueError(
                "The stream has loaded a state of its own, which this rank's share of it would "
                "not follow. Save and load the loader's state instead."
            )
        share = split_dataset_by_node(self.dataset, *place)
        share.set_epoch(epoch + offset)
        return share

    def forget_state(self, share: Any) -> None:
        share.load_state_dict(None)  # or each later reading would begin there too


class WebDatasetStream(Stream):
    def __init__(self, dataset: Any, presharded: bool) -> None:
        stages = list(_stages(dataset))
        names = [getattr(stage, "__name__", type(stage).__name__) for stage in stages]
        is_resampled = any("resampled" in name.lower() for name in names)
        is_split = "split_by_node" in names
        super().__init__(dataset, presharded or is_split or is_resampled)
        self._tells_rank = self.is_divided and "single_node_only" not in names
        if names[0] == "SimpleShardList" and not is_resampled:
            files = [str(url).rpartition("/")[2] for url in stages[0].urls]
            is_known = all(map(_is_of_webdataset, stages))  # one of the user's may divide it too
            self.reaches_workers = "split_by_worker" in names or not is_known
            if is_split:
                self.name = f"by shards, which are {zlib.crc32(repr(files).encode()):08x}"
            elif is_known:
                self.shards = zlib.crc32(repr(stages[0].urls).encode())

    def share(self, rank: int, size: int, seed: int, epoch: int) -> Any:
        for stage in _stages(self.dataset):
            if type(stage) is class_in("webdataset", "detshuffle"):
                stage.epoch = epoch - 1  # it counts its own runs, which a restart forgets
        return self.dataset

    @contextlib.contextmanager
    def reading(self, rank: int, size: int) -> Iterator[None]:
        """The library takes its place from two variables, which `horovodrun` does not set."""
        place = (rank, size) if self._tells_rank else (0, 1)
        before = {name: os.environ.get(name) for name in ("RANK", "WORLD_SIZE")}
        os.environ.update(zip(before, map(str, place), strict=True))
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value


def stream_of(dataset: Any, presharded: bool) -> Stream:
    if isinstance(dataset, class_in("datasets", "IterableDataset")):
        return HuggingFaceStream(dataset, presharded)
    if isinstance(dataset, class_in("webdataset", "DataPipeline")):
        return WebDatasetStream(dataset, presharded)
    return (DataPipeStream if isinstance(dataset, IterDataPipe) else Stream)(dataset, presharded)


def _stages(pipeline: Any) -> Iterator[Any]:
    for stage in pipeline.pipeline:
        is_nested = isinstance(stage, class_in("webdataset", "DataPipeline"))
        yield from _stages(stage) if is_nested else [stage]


def _is_of_webdataset(stage: Any) -> bool:
    return str(getattr(stage, "__module__", "")).startswith("webdataset.")
