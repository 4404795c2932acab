"""The three functions that PAWS's scripts call, with their arguments and results."""

import os
from typing import Any

from torchvision import transforms

from hvd_data.arguments import whole_number
from hvd_data.datasets.base import Transform
from hvd_data.recipes.paws.datasets import Selection, open_dataset
from hvd_data.recipes.paws.labelled import checked_split_seed, labelled_part
from hvd_data.recipes.paws.loaders import finetune_loader, semi_supervised_loaders
from hvd_data.recipes.paws.transforms import PRESETS, augmenting_steps, pipeline
from hvd_data.recipes.paws.views import FlatViews
from hvd_data.vision.transforms.multi_view import MultiView

_FINE_TUNE = "_fine_tune"


def make_transforms(
    dataset_name: str,
    subset_path: str | os.PathLike[str] | None = None,
    unlabeled_frac: float = 1.0,
    training: bool = True,
    basic_augmentations: bool = False,
    force_center_crop: bool = False,
    crop_scale: tuple[float, float] = (0.08, 1.0),
    color_jitter: float = 1.0,
    normalize: bool = False,
    split_seed: int | None = 0,
) -> tuple[Transform, Selection]:
    """Build PAWS's transform, and say which images are labelled.

    Args:
        dataset_name: "imagenet" or "cifar10", with or without "_fine_tune" at the end.
        subset_path: The folder of PAWS's lists of labelled images, or one such list.
        unlabeled_frac: 0.9 leaves 10% of the images labelled. Below 0, it chooses ImageNet's
            `val.txt`.
        training: Whether to augment. False gives the centre crop.
        basic_augmentations: Whether to augment with only a crop and a flip.
        force_center_crop: Whether to give the centre crop, for evaluating on training images.
        crop_scale: The least and the greatest part of the area that the random crop keeps.
        color_jitter: The strength of the colour changes.
        normalize: Whether to normalise by the dataset's mean and standard deviation.
        split_seed: Chooses CIFAR-10's list or, without a list, the labelled images.

    Returns:
        The `transform` and the `init_transform` that `init_data` takes.
    """
    family = _family(dataset_name)
    preset, evaluating = PRESETS[family], force_center_crop or not training
    side, small = preset.large[0], family == "cifar10"
    centre = transforms.CenterCrop(side)
    if evaluating:
        steps = [centre] if small else [transforms.Resize(256), centre]
    elif basic_augmentations:
        crop = centre if small else transforms.RandomResizedCrop(side, scale=crop_scale)
        steps = [crop, transforms.RandomHorizontalFlip()]
    else:
        steps = augmenting_steps(preset, side, crop_scale, color_jitter)
    if not unlabeled_frac <= 1:
        raise ValueError(f"unlabeled_frac={unlabeled_frac!r} is a share: 0.9 leaves 10% labelled")
    selection = Selection(subset_path, unlabeled_frac, checked_split_seed(split_seed), evaluating)
    return pipeline(steps, preset, normalize), selection


def make_multicrop_transform(
    dataset_name: str,
    num_crops: int,
    size: int,
    crop_scale: tuple[float, float],
    normalize: bool,
    color_distortion: float,
) -> tuple[int, Transform]:
    """Build PAWS's transform for the small views.

    Args:
        dataset_name: "imagenet" or "cifar10", with or without "_fine_tune" at the end.
        num_crops: The small views of each image.
        size: The side of a small view, in pixels.
        crop_scale: The least and the greatest part of the area that the random crop keeps.
        normalize: Whether to normalise by the dataset's mean and standard deviation.
        color_distortion: The strength of the colour changes.

    Returns:
        `num_crops` and the transform, which `init_data` takes as its `multicrop_transform`.
    """
    preset = PRESETS[_family(dataset_name)]
    steps = augmenting_steps(preset, size, crop_scale, color_distortion)
    return num_crops, pipeline(steps, preset, normalize)


def init_data(
    dataset_name: str,
    transform: Transform,
    init_transform: Selection | None,
    u_batch_size: int | None,
    s_batch_size: int,
    classes_per_batch: int | None,
    unique_classes: bool = False,
    multicrop_transform: tuple[int, Transform | None] = (0, None),
    supervised_views: int = 1,
    world_size: int = 1,
    rank: int = 0,
    root_path: str | os.PathLike[str] | None = None,
    image_folder: str | os.PathLike[str] | None = None,
    training: bool = True,
    copy_data: bool = False,
    stratify: bool = False,
    drop_last: bool = True,
) -> tuple[Any, ...]:
    """Build PAWS's loaders for ImageNet or CIFAR-10.

    Args:
        dataset_name: "imagenet" or "cifar10", with or without "_fine_tune" at the end.
        transform: The first result of `make_transforms`.
        init_transform: The second result of `make_transforms`, which says what is labelled.
        u_batch_size: The unlabelled images in one rank's batch. Fine-tuning ignores it.
        s_batch_size: The labelled images of each class in a batch. In fine-tuning without
            `stratify`, it counts the whole batch.
        classes_per_batch: The classes in a labelled batch.
        unique_classes: Whether the ranks get different classes in a step.
        multicrop_transform: The result of `make_multicrop_transform`.
        supervised_views: The views of each labelled image.
        world_size: The number of ranks. The defaults of this and `rank` mean the running job's,
            except that a fine-tuning loader of centre crops then gives every rank the whole set.
        rank: This process's rank.
        root_path: The data lies in `root_path/image_folder`.
        image_folder: Holds `train/` and `val/`, or CIFAR-10's batch files.
        training: False reads the whole validation set.
        copy_data: Whether to keep the files in the disk cache.
        stratify: Whether fine-tuning batches hold equally many images of a few classes.
        drop_last: Whether fine-tuning drops a short last batch.

    Returns:
        What `semi_supervised_loaders` returns or, for a name that ends in "_fine_tune", what
        `finetune_loader` returns.
    """
    family, selection = _family(dataset_name), init_transform or Selection()
    if not isinstance(selection, Selection):
        raise TypeError(f"init_transform={selection!r} must come from hvd_data's make_transforms")
    if not callable(transform):
        raise TypeError(f"transform={transform!r}: pass the first result of make_transforms")
    if root_path is None and image_folder is None:
        raise ValueError("root_path= and image_folder= are both None; give the data's folder")
    folder = os.path.join(root_path or "", image_folder or "")
    dataset = open_dataset(family, folder, training, copy_data)
    place: dict[str, Any] = (
        {} if (world_size, rank) == (1, 0) else {"world_size": world_size, "rank": rank}
    )

    if dataset_name.endswith(_FINE_TUNE):
        if training and (labelled := selection.labelled(family, dataset)) is not None:
            dataset = labelled_part(dataset, labelled, selection.split_seed)
        views = MultiView(*[transform] * whole_number("supervised_views", supervised_views, 1))
        whole = not training or (selection.evaluating and not place and not stratify)
        return finetune_loader(
            FlatViews(dataset, views),
            s_batch_size,
            stratify=stratify,
            classes_per_batch=_count("classes_per_batch", classes_per_batch) if stratify else 1,
            unique_classes=unique_classes,
            drop_last=drop_last,
            mode="val" if whole else "train",
            **place,
        )

    classes = _count("classes_per_batch", classes_per_batch)
    labelled = (
        selection.labelled(family, dataset) if training and classes and s_batch_size else None
    )
    small_views, small_transform = multicrop_transform
    return semi_supervised_loaders(
        dataset,
        _count("u_batch_size", u_batch_size),
        s_batch_size,
        labelled=dataset if labelled is None else labelled,
        classes_per_batch=classes,
        unique_classes=unique_classes,
        labelled_views=supervised_views,
        small_views=small_views if small_transform is not None else 0,
        transform=transform,
        small_transform=small_transform,
        split_seed=selection.split_seed,
        **place,
    )


def _family(dataset_name: str) -> str:
    family = str(dataset_name).removesuffix(_FINE_TUNE)
    if family not in PRESETS:
        names = [name + ending for name in PRESETS for ending in ("", _FINE_TUNE)]
        raise ValueError(
            f"dataset_name={dataset_name!r} is unknown; choose from {', '.join(names)}"
        )
    return family


def _count(name: str, value: Any) -> int:
    return whole_number(name, value, 0)
