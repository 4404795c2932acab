"""Racing a Loader against a stock DataLoader, on one dataset's files and transform."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision import tv_tensors

from hvd_data.cli.bench import runner
from hvd_data.cli.bench.race import TURN_SECONDS, Lane, LaneError, race, worker_counts
from hvd_data.cli.command import CommandError
from hvd_data.cli.output import note, progress
from hvd_data.datasets.base import ImageDataset, PairDataset
from hvd_data.datasets.composed.stored import parts_of
from hvd_data.integrations.loader import Loader
from hvd_data.runtime.resources import usable_cores
from hvd_data.runtime.world import World

# A small dataset is repeated to this length, or the ends of epochs would be all that is timed.
_BATCHES_PER_CORE = 100


class StockDataset(Dataset[Any]):
    """The same files, read the way torchvision's datasets read them."""

    def __init__(self, dataset: ImageDataset | PairDataset) -> None:
        ingredients = dataset.ingredients()
        assert not isinstance(ingredients, str)
        self._dataset, self._ingredients = dataset, ingredients

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        parts = self._ingredients
        if parts.mask_dtype is None:
            inputs = [_pillow(side, index, "RGB") for side in parts.sources]
        else:
            image, mask = parts.sources
            inputs = [_pillow(image, index, "RGB"), tv_tensors.Mask(_pillow(mask, index, None))]
        return parts.sample(index, parts.transform(*inputs))


def _pillow(images: Any, index: int, mode: str | None) -> Image.Image:
    """In an archive or a store, each sample is a read of its own."""
    path = images.path(index)
    try:
        with images.source.open(index) as file, Image.open(file) as image:
            return image.convert(mode or image.mode)
    except OSError as error:
        raise OSError(f"Pillow cannot read {path} ({error}); see hvd-data check") from error


def _stock(dataset: Dataset[Any], batch_size: int, workers: int, seed: int) -> runner.Feed:
    torch.manual_seed(seed)
    options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0}
    return runner.Feed(DataLoader(dataset, batch_size, shuffle=True, **options))


def _ours(dataset: Dataset[Any], batch_size: int, workers: int, seed: int) -> runner.Feed:
    loader = Loader(dataset, batch_size, num_workers=workers, seed=seed, world=World(0, 1))
    return runner.Feed(loader, notes=lambda: {"explanation": loader.explain()})


def _storage(dataset: Dataset[Any], batch_size: int, workers: int, seconds: int) -> dict[str, Any]:
    """From a run by itself: a loader that is frozen in turns cannot tell what it waited for."""
    loader = Loader(dataset, batch_size, num_workers=workers, world=World(0, 1))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The loop spent")
        first = None
        for _ in loader:
            first = first or loader.stats()
            if loader.stats()["seconds"] > first["seconds"] + seconds:
                break
    stats = loader.stats()
    first = first or stats  # whose batch nothing could have fetched ahead
    before, after = (s.get("storage_wait_fraction", 0) * s["seconds"] for s in (first, stats))
    return {
        "limit": "storage" if after - before > (stats["seconds"] - first["seconds"]) / 2 else "cpu",
        "fetched_bytes": stats.get("fetched_bytes", 0),
        "samples_read": stats["samples"],
    }


def _main(build: Callable[[], runner.Feed], folder: Path) -> None:
    runner.run(build(), folder)


def compare(
    dataset: ImageDataset | PairDataset,
    batch_size: int,
    counts: Sequence[int] | None,
    seconds: int,
) -> dict[str, Any]:
    cores = usable_cores()
    counts = sorted(set(counts or {max(cores // 2, 1), *worker_counts(cores)}))
    least = _BATCHES_PER_CORE * cores * batch_size
    # Repeats would be fetched once for all, which no epoch does.
    is_fetched = not all(part.is_direct for part in parts_of(dataset))
    # Each lane has its own order, so that none finds its files in the page cache thanks to another.
    seeds = itertools.count()
    builds = [
        partial(side, source, batch_size, workers, next(seeds))
        for side, source in (
            (_ours, dataset if is_fetched else _at_least(dataset, least)),
            (_stock, _at_least(StockDataset(dataset), least)),
        )
        for workers in counts
    ]
    lanes = _raced(builds, seconds, least_batches=4 * cores)
    ours, stock = lanes[: len(counts)], lanes[len(counts) :]
    best = {"stock": _best(stock, counts), "hvd_data": _best(ours, counts)}
    return {
        "cores": cores,
        "batch_size": batch_size,
        **best,
        "ratio": best["hvd_data"]["rate"] / best["stock"]["rate"],
        **_storage(dataset, batch_size, best["hvd_data"]["workers"], seconds),
        "explanation": ours[counts.index(best["hvd_data"]["workers"])].notes[0]["explanation"],
    }


def _at_least(dataset: Any, length: int) -> Any:
    if len(dataset) >= length:
        return dataset
    return Subset(dataset, [index % len(dataset) for index in range(length)])


def _raced(
    builds: Sequence[Callable[[], runner.Feed]], seconds: int, least_batches: int
) -> list[Lane]:
    note(f"Starting {len(builds)} loaders")
    lanes = []
    with ExitStack() as stack:
        try:
            for build in builds:
                lanes.append(stack.enter_context(closing(Lane(partial(_main, build)))))
                lanes[-1].warm_up()
            rounds = round(seconds / TURN_SECONDS)
            with progress("Timing them in turns", rounds) as report:
                race(lanes, seconds, least_batches, lambda done: report(min(done, rounds)))
        except LaneError as error:
            raise CommandError(f"a loader stopped: {error}") from error
    if not all(lane.rate > 0 for lane in lanes):
        raise CommandError("too few batches came to time; lower --batch-size or raise --seconds")
    return lanes


def _best(lanes: Sequence[Lane], counts: Sequence[int]) -> dict[str, Any]:
    rates = [{"workers": n, "rate": lane.rate} for n, lane in zip(counts, lanes, strict=True)]
    return {**max(rates, key=lambda entry: entry["rate"]), "rates": rates}
