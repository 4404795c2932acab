"""Each row's work through hvd_data, with its default settings."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from torch.utils.data import ConcatDataset

import hvd_data
from benchmarks.speed import baselines, fresh
from benchmarks.speed.baselines import BATCH, crop_transform
from hvd_data.cli.bench.runner import Feed

CACHE = "3GB"


def feed(loader: Any, from_second_epoch: bool = False) -> Feed:
    warm_up_images = len(loader.dataset) + 1 if from_second_epoch else 1
    return Feed(loader, warm_up_images, lambda: {"path": loader.explain()})


def crop_loader(root: Path, cache: str | None = None, **options: Any) -> Any:
    dataset = hvd_data.ImageFolder(root, crop_transform(), cache=cache)
    return hvd_data.Loader(dataset, **{"batch_size": BATCH, **options})


def crop(root: Path) -> Feed:
    return feed(crop_loader(root))


def second_epoch(root: Path) -> Feed:
    return feed(crop_loader(root), from_second_epoch=True)


def first_epoch(root: Path) -> Feed:
    loader = crop_loader(root, shuffle=False)
    return Feed(fresh.never_twice(loader, root), notes=feed(loader).notes)


def cached_crop(root: Path) -> Feed:
    return feed(crop_loader(root, CACHE), from_second_epoch=True)


def general_crop(root: Path) -> Feed:
    return feed(crop_loader(root, fast=False))


def channels_last(root: Path) -> Feed:
    return feed(crop_loader(root, channels_last=True))


def mixup(root: Path) -> Feed:
    mix = baselines.mixing()
    return feed(crop_loader(root, batch_transform=lambda batch: mix(*batch)))


def image_list(root: Path) -> Feed:
    table = baselines.table_of(root)
    dataset = hvd_data.ImageList(table["image"], table["label"], crop_transform(), root=root)
    return feed(hvd_data.Loader(dataset, BATCH))


def concatenation(root: Path) -> Feed:
    parts = [hvd_data.ImageFolder(root, crop_transform()) for _ in range(2)]
    return feed(hvd_data.Loader(ConcatDataset(parts), BATCH))


def split(root: Path) -> Feed:
    transforms = [crop_transform(), None]
    train, _ = hvd_data.split(hvd_data.ImageFolder(root), [0.9, 0.1], transforms=transforms)
    return feed(hvd_data.Loader(train, BATCH))


def augment(root: Path) -> Feed:
    return feed(hvd_data.Loader(hvd_data.ImageFolder(root, baselines.augment_transform()), BATCH))


def timm(root: Path) -> Feed:
    return feed(hvd_data.Loader(hvd_data.ImageFolder(root, baselines.timm_transform()), BATCH))


class _CompiledDataset(baselines.OwnDataset):
    def __init__(self, root: Path) -> None:
        super().__init__(root, hvd_data.transforms.compile(crop_transform()))

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self.transform(self.paths[index]), self.labels[index]


def own_dataset(root: Path) -> Feed:
    return feed(hvd_data.Loader(baselines.OwnDataset(root, crop_transform()), BATCH))


def compiled_plain(root: Path, workers: int) -> Feed:
    return Feed(baselines.stock_loader(_CompiledDataset(root), BATCH, workers))


def cifar(root: Path) -> Feed:
    return feed(hvd_data.Loader(baselines.cifar_dataset(root), baselines.CIFAR_BATCH))


def segmentation(root: Path) -> Feed:
    table, transform = baselines.table_of(root), baselines.segmentation_transform()
    dataset = hvd_data.ImageList(table["image"], None, transform, masks=table["mask"], root=root)
    return feed(hvd_data.Loader(dataset, BATCH))


def camera(root: Path, cache: str | None = None) -> Feed:
    options = {"reduce_to": baselines.REDUCE_TO, "cache": cache}
    dataset = hvd_data.ImageFolder(root, crop_transform(), **options)
    return feed(hvd_data.Loader(dataset, baselines.CAMERA_BATCH), bool(cache))


def cached_camera(root: Path) -> Feed:
    return camera(root, CACHE)


def translation(root: Path, workers: int) -> Feed:
    # This interface's default is no workers; its users give a count, as they do for the baseline.
    return feed(hvd_data.get_loader("normal", 256, BATCH, str(root), num_workers=workers))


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


def pairs(root: Path, workers: int, cache: str | None = None) -> Feed:
    args = SimpleNamespace(
        data_root=str(root),
        data_train="GOPRO_Large",
        do_train=True,
        do_validate=False,
        do_test=False,
        demo=False,
        batch_size=baselines.PAIR_BATCH,
        num_workers=workers,
        patch_size=256,
        augment=True,
        gaussian_pyramid=True,
        n_scales=3,
        cache=cache,
    )
    return feed(hvd_data.Data(args, builtin=True).get_loader()["train"], bool(cache))


def cached_pairs(root: Path, workers: int) -> Feed:
    return pairs(root, workers, CACHE)
