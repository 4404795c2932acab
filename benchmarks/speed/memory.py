"""Whether memory stays flat over epochs, and over the dataset's size."""

import multiprocessing
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed import ours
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
    "general path": {"fast": False, "persistent_workers": True},
}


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
    for path in ("fast path", "general path"):
        before, after = (_apart(_running, root, {**common, **_PATHS[path]}) for root in roots[1:])
        name = f"{few:,} images, then {many:,}: {path}"
        growth = 1e6 * (after - before) / (many - few)
        checks.append(_check(name, before, after, growth, _INDEX_BYTES, "bytes an image"))
    return checks


def _check(
    name: str, before: float, after: float, growth: float, limit: float, unit: str
) -> dict[str, Any]:
    figures = {"before_mb": before, "after_mb": after, "growth": growth}
    return {"check": name, **figures, "limit": limit, "unit": unit, "met": growth <= limit}


def _apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def _megabytes() -> float:
    """Proportional set size of this process and its workers: a shared page counts once."""
    parent = psutil.Process()
    return sum(each.memory_full_info().pss for each in (parent, *parent.children(True))) / 1e6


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
