"""Memory over epochs, over the dataset's size, and beside a stock DataLoader's."""

import contextlib
import itertools
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import hvd_data
from benchmarks.census.set_ups import detr
from benchmarks.speed import baselines, ours
from benchmarks.speed.corpus import Trees

EPOCHS = 20
_BATCH = 8
_EPOCH_IMAGES = 200
_DATASET_SIZES = (10_000, 1_000_000)
_STEPS = 50
# An allocator's noise. A leak of a batch an epoch, or of 10 kB an image, is well over it.
_FLAT_MB = 20
# Room for the packed paths and labels, and none for a Python object per image.
_INDEX_BYTES = 128
# A few workers fill their buffers within epochs this short, and many would not.
_MOST_WORKERS = 4
_PATHS = {
    "fast path": {},
    "cached": {"cache": ours.CACHE},
    "`fast=False`": {"fast": False, "persistent_workers": True},
}

_PEAK_STEPS = 40
_STEPS_BETWEEN_PAUSES = 10
_IDLE_SECONDS = 0.2


def _own_dataset(root: Path) -> dict[str, Any]:
    dataset = baselines.OwnDataset(root, baselines.crop_transform())
    return {"dataset": dataset, "batch_size": baselines.BATCH}


def _image_folder(root: Path) -> dict[str, Any]:
    dataset = ImageFolder(root / "images", baselines.crop_transform())
    return {"dataset": dataset, "batch_size": baselines.BATCH}


def _detection(root: Path) -> dict[str, Any]:
    return {"dataset": detr.Detection(root), "batch_size": 2, "collate_fn": detr.padded}


_SCRIPTS = {
    "Crop to 224, from an `ImageFolder`": _image_folder,
    "Crop to 224, from your own `Dataset`": _own_dataset,
    "Detection as in DETR": _detection,
}


def beside_stock(trees: Trees) -> list[dict[str, Any]]:
    """The same script under both loaders, with as many workers."""
    found = []
    for work, script in _SCRIPTS.items():
        arguments = script, trees.annotated, trees.cores
        # A fork shares pages with this process, and its share of them grows with its workers.
        stock, own = (
            _apart(_peak, is_ours, *arguments, start="spawn") for is_ours in (False, True)
        )
        found.append({"work": work, "stock_mb": stock, "ours_mb": own})
    return found


def measure(trees: Trees, cores: int) -> list[dict[str, Any]]:
    warnings.filterwarnings("ignore", "The loop spent")  # It does nothing but wait.
    common = {"batch_size": _BATCH, "num_workers": min(cores, _MOST_WORKERS)}
    roots = [trees.scratch / f"memory-{images}" for images in (_EPOCH_IMAGES, *_DATASET_SIZES)]
    _, few, many = map(trees.link_photos, roots, (_EPOCH_IMAGES, *_DATASET_SIZES))
    checks = []
    for path, options in _PATHS.items():
        epochs = _apart(_over_epochs, roots[0], {**common, **options})
        # The first epochs fill the cache and the buffers.
        before, after = max(epochs[:5]), max(epochs[-5:])
        name = f"Epochs 1 to 5, then 16 to {EPOCHS}: {path}"
        checks.append(_check(name, before, after, after - before, _FLAT_MB, "MB"))
    for path in ("fast path", "`fast=False`"):
        before, after = (_apart(_running, root, {**common, **_PATHS[path]}) for root in roots[1:])
        name = f"{few:,} images, then {many:,}: {path}"
        growth = 1e6 * (after - before) / (many - few)
        checks.append(_check(name, before, after, growth, _INDEX_BYTES, "bytes an image"))
    return checks


def _check(
    name: str, before: float, after: float, growth: float, limit: float, unit: str
) -> dict[str, Any]:
    figures = {"before_mb": before, "after_mb": after, "growth": growth}
    return {"check": name, **figures, "limit": limit, "unit": unit}


def _apart(function: Callable[..., Any], *arguments: object, start: str = "fork") -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        return pool.submit(function, *arguments).result()


def _megabytes() -> float:
    """Of this process and its workers, without the libraries' files. A shared page counts once.

    A batch on its way from a worker lies in a file of shared memory that no process has mapped.
    """
    parent, files, kilobytes = psutil.Process(), {}, 0
    for process in (parent, *parent.children(True)):
        folder = Path(f"/proc/{process.pid}")
        for line in (folder / "smaps_rollup").read_text().splitlines():
            kilobytes += int(line.split()[1]) if line.startswith("Pss_Anon") else 0
        for link in (folder / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # it has just been closed
                if str(link.readlink()).startswith(("/dev/shm/", "/memfd:")):
                    status = link.stat()
                    files[status.st_dev, status.st_ino] = 512 * status.st_blocks
    return (1024 * kilobytes + sum(files.values())) / 1e6


def _over_epochs(root: Path, options: dict[str, Any]) -> list[float]:
    loader = ours.crop_loader(root, **options)
    sizes = []
    for _ in range(EPOCHS):
        for _batch in loader:
            pass
        sizes.append(_megabytes())
    return sizes


def _running(root: Path, options: dict[str, Any]) -> float:
    """The least of several readings in mid-epoch, as batches in flight come and go."""
    steps = zip(range(1, _STEPS + 1), ours.crop_loader(root, **options), strict=False)
    return min(_megabytes() for step, _ in steps if step > _STEPS // 2 and step % 5 == 0)


def _peak(is_ours: bool, script: Callable[[Path], Any], root: Path, workers: int) -> float:
    """The most over many steps. The loop pauses at some, so that all prefetched batches wait."""
    warnings.filterwarnings("ignore", "The loop spent")
    multiprocessing.set_start_method("fork", force=True)
    kind, most = hvd_data.Loader if is_ours else DataLoader, 0.0
    loader = kind(**script(root), shuffle=True, num_workers=workers)
    for step, _batch in enumerate(itertools.islice(loader, _PEAK_STEPS), 1):
        if step % _STEPS_BETWEEN_PAUSES == 0:
            most = max(most, *_readings_until_idle())
    return most


def _readings_until_idle() -> Iterator[float]:
    """Until the workers have rested for a moment. Threads have long finished by then."""
    worked, since = None, 0.0
    while worked is None or time.monotonic() < since + _IDLE_SECONDS:
        yield _megabytes()
        now = sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(True))
        if now != worked:
            worked, since = now, time.monotonic()
        time.sleep(_IDLE_SECONDS / 10)
