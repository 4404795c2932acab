"""Each row's work through hvd_data, with its default settings."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import hvd_data
from benchmarks.speed import baselines
from hvd_data.cli.bench.runner import Feed
from hvd_data.runtime.resources import usable_cores

CACHE = "3GB"


def feed(loader: Any, cached: bool = False) -> Feed:
    """A cached loader is timed from its second epoch, when every image is in the cache."""
    warm_up_images = len(loader.dataset) + 1 if cached else 1
    return Feed(loader, warm_up_images, lambda: {"path": loader.explain()})


def crop_loader(root: Path, cache: str | None = None, **options: Any) -> Any:
    dataset = hvd_data.ImageFolder(root, baselines.crop_transform(), cache=cache)
    return hvd_data.Loader(dataset, **{"batch_size": baselines.BATCH, **options})


def crop(root: Path) -> Feed:
    return feed(crop_loader(root))


def cached_crop(root: Path) -> Feed:
    return feed(crop_loader(root, CACHE), cached=True)


def general_crop(root: Path) -> Feed:
    return feed(crop_loader(root, fast=False))


def augment(root: Path) -> Feed:
    dataset = hvd_data.ImageFolder(root, baselines.augment_transform())
    return feed(hvd_data.Loader(dataset, baselines.BATCH))


def translation(root: Path) -> Feed:
    # This interface's default is no workers; its users give a count, as they do for the baseline.
    return feed(
        hvd_data.get_loader("normal", 256, baselines.BATCH, str(root), num_workers=usable_cores())
    )


def multi_crop(root: Path) -> Feed:
    loader, *_ = hvd_data.recipes.semi_supervised_loaders(
        hvd_data.ImageFolder(root),
        baselines.MULTI_CROP_BATCH,
        images_per_class=0,
        labelled=0.1,
        classes_per_batch=0,
        small_views=6,
    )
    return feed(loader)


def pairs(root: Path, cache: str | None = None) -> Feed:
    args = SimpleNamespace(
        data_root=str(root),
        data_train="GOPRO_Large",
        do_train=True,
        do_validate=False,
        do_test=False,
        demo=False,
        batch_size=baselines.PAIR_BATCH,
        num_workers=usable_cores(),
        patch_size=256,
        augment=True,
        gaussian_pyramid=True,
        n_scales=3,
        cache=cache,
    )
    return feed(hvd_data.Data(args, builtin=True).get_loader()["train"], cached=bool(cache))


def cached_pairs(root: Path) -> Feed:
    return pairs(root, CACHE)
