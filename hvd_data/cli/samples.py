"""The dataset and the transform that `preview` and `bench` run."""

import argparse
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hvd_data.cli.command import CommandError, Parser, whole_number
from hvd_data.cli.path_flags import reading_keywords, table_keywords

if TYPE_CHECKING:
    from hvd_data.cli.layout import Split
    from hvd_data.datasets.base import ImageDataset, PairDataset

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def add_transform_arguments(parser: Parser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--size",
        type=whole_number(1),
        default=224,
        metavar="PIXELS",
        help="crop at random to this size, flip and normalise (default: 224)",
    )
    choice.add_argument(
        "--transform",
        metavar="MODULE:NAME",
        help="your own transform; the module is imported from the working directory",
    )


def chosen_transform(split: "Split", arguments: argparse.Namespace) -> Any:
    if arguments.transform:
        return _imported(arguments.transform)
    import torch
    from torchvision import transforms
    from torchvision.transforms import v2

    if split.kind == "masks":
        steps = [v2.RandomResizedCrop(arguments.size), v2.RandomHorizontalFlip(), v2.ToImage()]
        floats = v2.ToDtype(torch.float32, scale=True)  # which leaves masks alone
        return v2.Compose([*steps, floats, v2.Normalize(_MEAN, _STD)])
    if split.kind == "pairs":
        # Given two images, v2 does the same to both.
        steps = [v2.RandomCrop(arguments.size, pad_if_needed=True), v2.RandomHorizontalFlip()]
        return v2.Compose([*steps, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    steps = [transforms.RandomResizedCrop(arguments.size), transforms.RandomHorizontalFlip()]
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(_MEAN, _STD)])


def open_dataset(
    split: "Split", transform: Any, arguments: argparse.Namespace
) -> "ImageDataset | PairDataset":
    import hvd_data

    options, classes, untagged = reading_keywords(arguments), arguments.classes, arguments.untagged
    if split.kind == "table":
        options |= table_keywords(arguments)
        return hvd_data.ImageTable(
            arguments.path, arguments.root, transform, classes=classes, **options
        )
    if split.kind == "shards":
        return hvd_data.ImageShards(
            split.whole_shards(), transform, image=arguments.image, **options
        )
    if split.kind == "pairs":
        options |= {"untagged": untagged, "targets_are_pictures": bool(arguments.pair)}
        return hvd_data.PairedFolder(split.root, *split.pair, transform, **options)
    if split.kind == "classes":
        return hvd_data.ImageFolder(split.root, transform, classes=classes, **options)
    if split.kind == "flat":
        images = split.root.all_images()
    else:
        images, masks = split.pairs()
        options |= {"masks": masks, "mask_colours": arguments.mask_colours, "untagged": untagged}
    return hvd_data.ImageList(images, transform=transform, root=split.root, **options)


def _imported(spec: str) -> Any:
    module, _, name = spec.rpartition(":")
    if not module or not name:
        raise CommandError(f"--transform {spec!r} is not MODULE:NAME, as in train:train_transform")
    folder, module = os.path.split(module.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        found = import_module(module)
    except (Exception, SystemExit) as error:  # A script may parse our arguments as its own.
        raise CommandError(
            f"--transform {spec}: importing {module} raised {type(error).__name__}: {error}"
        ) from error
    transform = getattr(found, name, None)
    if not callable(transform):
        raise CommandError(f"--transform {spec}: {module} has no transform named {name!r}")
    return transform
